// Package listing keeps promises as files of lines. A test describes what the product offers, one fact a line, and Check
// holds that to the checked-in listing: a line may be added, and never changed or removed.
package listing

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "add what is new to the listings of promises; no line is ever removed")

// Check fails the test if a line of the file at path is not among offered, which is a broken promise, or if a line of offered
// is not in the file. With the flag -update it adds the latter to the file instead. Order and repeats do not matter.
func Check(t testing.TB, path string, offered []string) {
	t.Helper()
	if err := compare(path, offered, *update); err != nil {
		t.Error(err)
	}
}

func compare(path string, offered []string, add bool) error {
	for _, line := range offered {
		if line == "" || strings.ContainsAny(line, "\r\n") {
			return fmt.Errorf("%q cannot be a line of %s", line, path)
		}
	}
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })

	var broken, unlisted error
	if gone := without(promised, offered); len(gone) > 0 {
		broken = fmt.Errorf("%s promises these, which are changed or gone; bring them back:\n%s", path, strings.Join(gone, "\n"))
	}
	switch added := without(offered, promised); {
	case len(added) == 0:
	case add:
		unlisted = write(path, append(promised, added...))
	default:
		unlisted = fmt.Errorf("%s lacks these; to promise them for ever, run this test with -update:\n%s", path, strings.Join(added, "\n"))
	}
	return errors.Join(broken, unlisted)
}

// without returns the lines that are not among others, sorted and each once.
func without(lines, others []string) []string {
	others = slices.Sorted(slices.Values(others))
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(lines))), func(line string) bool {
		_, found := slices.BinarySearch(others, line)
		return found
	})
}

func write(path string, lines []string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	slices.Sort(lines)
	return os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o644)
}
