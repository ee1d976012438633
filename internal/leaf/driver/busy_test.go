package driver

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/transport"
)

func TestNeitherABusyServerNorAQueuedRedialIsCalledSilence(t *testing.T) {
	for _, cause := range []error{fmt.Errorf("cannot connect to h:1: %w", transport.ErrBusy), link.ErrRedialQueued} {
		var c Conn
		if !c.noteOutage(context.Background(), cause) {
			t.Errorf("the client gives up after %q", cause)
		}
		outage := c.Outage()
		if !errors.Is(outage, leaf.ErrUnreachable) || !strings.Contains(outage.Error(), cause.Error()) || strings.Contains(outage.Error(), "no Ramify server answers") {
			t.Errorf("%q is reported as %q", cause, outage)
		}
	}
}
