package listing

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAListingOnlyGrows(t *testing.T) {
	path := filepath.Join(t.TempDir(), "testdata", "promised.txt")
	for _, step := range []struct {
		offered         string
		update          bool
		complaint, file string
	}{
		{"b a b", false, "-update:\na\nb", ""},
		{"b a b", true, "", "a\nb\n"},
		{"a b", false, "", "a\nb\n"},
		{"a b c", false, "-update:\nc", "a\nb\n"},
		{"b", false, "back:\na", "a\nb\n"},
		{"b c", true, "back:\na", "a\nb\nc\n"},
	} {
		err := compare(path, strings.Fields(step.offered), step.update)
		if (err == nil) != (step.complaint == "") || err != nil && !strings.HasSuffix(err.Error(), step.complaint) {
			t.Errorf("%+v: got %v", step, err)
		}
		if file, _ := os.ReadFile(path); string(file) != step.file {
			t.Errorf("%+v: the file has %q", step, file)
		}
	}
}
