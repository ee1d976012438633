//go:build unix

package behaviours

import (
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/test/support/listing"
)

func TestTheLibrariesKeepTheirNames(t *testing.T) {
	t.Parallel()
	for path, lister := range map[string][]string{
		"testdata/python.txt":     {"python3", "names/names.py"},
		"testdata/javascript.txt": {"node", "names/names.mjs"},
	} {
		cmd := withSource(lister)
		cmd.Stderr = t.Output()
		names, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v", lister, err)
		}
		listing.Check(t, path, strings.Fields(string(names)))
	}
}
