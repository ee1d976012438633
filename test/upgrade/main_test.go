//go:build unix

// Package upgrade takes a cluster of the first release to this version, with every node, proxy and client a process of its own.
package upgrade

import (
	"bytes"
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/ramify-mq/ramify/test/support/program"
)

// firstRelease is the commit of the release that knows only level 1 and storage format 1.
const firstRelease = "62f3454ec9b2d8c4d177b4049d45097629244ebb"

var upgrade = flag.Bool("upgrade", false, "build the first release from the git history, and upgrade a cluster of it")

func TestMain(m *testing.M) {
	flag.Parse()
	if !*upgrade {
		fmt.Println("skipped without -upgrade")
		return
	}
	program.Main(m, nil)
}

// buildFirstRelease returns the path of that program. It leaves the repository as it is.
func buildFirstRelease(t *testing.T) string {
	t.Helper()
	if output, err := exec.Command("git", "cat-file", "-e", firstRelease+"^{commit}").CombinedOutput(); err != nil {
		t.Skipf("the first release is built from commit %.7s, which is not here: use a full clone, or run \"git fetch --unshallow\" (%v: %s)",
			firstRelease, err, bytes.TrimSpace(output))
	}
	binary, err := builtFirstRelease()
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

// builtFirstRelease builds it once for all the tests, beside this version's program, with which it is removed.
var builtFirstRelease = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(filepath.Dir(program.Path), "first-release")
	archive, binary := filepath.Join(dir, "source.tar"), filepath.Join(dir, "ramify")
	for _, step := range [][]string{
		{"mkdir", dir},
		{"git", "-C", "../..", "archive", "--output", archive, firstRelease},
		{"tar", "-C", dir, "-xf", archive},
		{"go", "build", "-C", dir, "-buildvcs=false", "-o", binary, "./cmd/ramify"},
	} {
		if output, err := exec.Command(step[0], step[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("%q: %w\n%s", step, err, output)
		}
	}
	return binary, nil
})
