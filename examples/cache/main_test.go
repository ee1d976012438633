package main

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ramify-mq/ramify/ramifytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// The reads are not counted here, since a cache whose lease lapses on a busy machine makes more.
func TestTheOtherCacheHasTheNewPriceAtOnce(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var out strings.Builder
	err := run(ctx, ramifytest.Start(t).Config(), &out)
	want := regexp.MustCompile(`^(tea costs 3.00 .*\n){2}the price has changed\ntea costs 3.50 .*\n$`)
	if err != nil || !want.MatchString(out.String()) {
		t.Fatalf("%v, after:\n%s", err, &out)
	}
}
