//go:build unix

package behaviours

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/test/support/page"
)

// shownOutput finds the comment with which a README says what a line prints.
var shownOutput = regexp.MustCompile(`(?:print|console\.log)\(.*(?:#|//) (.*)`)

// run runs a program in a directory, and returns what it printed. Of Ramify it is told only the token.
func (s *scene) run(dir string, command ...string) string {
	s.Helper()
	var complaints bytes.Buffer
	cmd := exec.CommandContext(s.ctx, command[0], command[1:]...)
	cmd.Dir, cmd.Stderr = dir, &complaints
	cmd.Env = append(os.Environ(), "RAMIFY_TOKEN="+s.token, "PYTHONPATH=", "TMPDIR="+s.TempDir())
	output, err := cmd.Output()
	if err != nil {
		s.Fatalf("%s: %v\n%s%s", command, err, output, &complaints)
	}
	return strings.TrimSpace(string(output))
}

// checkOut copies a library as a fresh clone has it, with nothing built.
func (s *scene) checkOut(library string) (dir string) {
	dir = s.TempDir()
	source := filepath.Join(page.Top, library)
	for name := range strings.SplitSeq(s.run(source, "git", "ls-files", "--cached", "--others", "--exclude-standard"), "\n") {
		content, err := os.ReadFile(filepath.Join(source, name))
		s.must(err)
		s.must(os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o700))
		s.must(os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return dir
}

func (s *scene) onlyFile(pattern ...string) string {
	s.Helper()
	files, _ := filepath.Glob(filepath.Join(pattern...))
	s.same("the number of files like "+filepath.Join(pattern...), len(files), 1)
	return files[0]
}

// runExample saves a program of a README under a name, and holds it to the output that its comments show.
func (s *scene) runExample(example page.Block, dir, interpreter, name string) {
	s.Helper()
	var shown []string
	for _, match := range shownOutput.FindAllStringSubmatch(example.Text, -1) {
		shown = append(shown, match[1])
	}
	s.must(os.WriteFile(filepath.Join(dir, name), []byte(example.Text), 0o600))
	s.same("the output of "+example.Place, strings.Split(s.run(dir, interpreter, name), "\n"), shown)
}

func TestTheWheelInstallsInAnEmptyFolderAndNeedsOnlyAToken(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	source, dir := s.checkOut("sdk/python"), t.TempDir()
	s.run(source, "python3", "-m", "build", "--no-isolation")
	s.run(dir, "python3", "-m", "venv", "--without-pip", "venv")

	// The new environment borrows the wheel's dependencies, so that the test needs no index.
	packages, python := s.onlyFile(dir, "venv/lib/python*/site-packages"), filepath.Join(dir, "venv/bin/python")
	borrowed := s.run(dir, "python3", "-c", "import msgpack, pathlib; print(pathlib.Path(msgpack.__file__).parents[1])")
	s.must(os.WriteFile(filepath.Join(packages, "borrowed.pth"), []byte(borrowed), 0o600))
	s.run(dir, "python3", "-m", "pip", "--python", python, "install", "--no-index", s.onlyFile(source, "dist/*.whl"))
	s.onlyFile(packages, "ramify/py.typed")

	// The first is for asyncio, and the second for threads.
	for _, example := range page.Read(t, "sdk/python/README.md").In("python")[:2] {
		s.runExample(example, dir, python, "first.py")
	}
}

func TestTheNpmArchiveInstallsInAnEmptyFolderAndNeedsOnlyAToken(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	source, dir := s.checkOut("sdk/js"), t.TempDir()
	tools, err := filepath.Abs(filepath.Join(page.Top, "sdk/js/node_modules"))
	s.must(err)
	s.must(os.Symlink(tools, filepath.Join(source, "node_modules")))
	s.run(source, "npm", "pack")
	s.run(dir, "npm", "install", "--prefix", dir, "--prefer-offline", "--no-audit", "--no-fund", s.onlyFile(source, "ramify-*.tgz"))
	s.onlyFile(dir, "node_modules/ramify/dist/node.d.ts")
	s.runExample(page.Read(t, "sdk/js/README.md").In("js")[0], dir, "node", "first.mjs")
}
