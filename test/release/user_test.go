//go:build unix

// Package release gets Ramify in each way that a user does, and runs it outside the checkout. It takes the last commit,
// and not the working tree. Nothing comes from a network but the dependencies that the checkout itself needs.
package release

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/test/support/page"
)

const module = "github.com/ramify-mq/ramify"

var (
	enabled = flag.Bool("release", false, "build and try a release, which takes minutes")
	cross   = flag.Bool("cross", false, "with -release, build for every platform, and not only for this one")
)

// place is a directory, and the variables of the commands that run there.
type place struct {
	t   *testing.T
	dir string
	env []string
}

func checkout(t *testing.T) place {
	top, err := filepath.Abs(page.Top)
	if err != nil {
		t.Fatal(err)
	}
	isOurs := func(variable string) bool { return strings.HasPrefix(variable, "RAMIFY_") }
	return place{t: t, dir: top, env: slices.DeleteFunc(os.Environ(), isOurs)}
}

// elsewhere is an empty directory, where Go has a module cache of its own, and fetches this module from a copy of the
// checkout by way of git. That copy has no tag, so the commit has a pseudo-version.
func elsewhere(t *testing.T) place {
	if !*enabled {
		t.Skip("it needs -release")
	}
	source, home := checkout(t), t.TempDir()
	// This fetches all that the other module will need, with what the tests of dependencies import.
	source.run("go", "mod", "tidy", "-diff")
	repository := filepath.Join(home, "ramify.git")
	source.run("git", "init", "--quiet", "--bare", "--initial-branch=main", repository)
	source.run("git", "-C", repository, "fetch", "--quiet", "--no-tags", "--update-shallow", source.dir, "HEAD:refs/heads/main")
	config := filepath.Join(home, "gitconfig")
	source.run("git", "config", "--file", config, "url.file://"+repository+".insteadOf", "https://"+module)

	p := source.with("GIT_CONFIG_GLOBAL="+config, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file",
		"GOPRIVATE="+module, "GONOPROXY="+module, "GOSUMDB=off", "GOPROXY=file://"+source.run("go", "env", "GOMODCACHE")+"/cache/download",
		"GOMODCACHE="+filepath.Join(home, "modules"), "GOBIN="+filepath.Join(home, "bin"), "GOWORK=off",
		// With -trimpath, what is compiled does not depend on where the module cache is, so the build cache has it.
		"GOFLAGS=-trimpath -modcacherw", "CGO_ENABLED=0", "XDG_STATE_HOME="+home)
	p.dir = t.TempDir()
	return p
}

func (p place) with(variables ...string) place {
	p.env = slices.Concat(p.env, variables)
	return p
}

func (p place) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(p.t.Context(), program, args...)
	cmd.Dir, cmd.Env = p.dir, p.env
	return cmd
}

// run gives the standard output of a command that must succeed.
func (p place) run(program string, args ...string) string {
	p.t.Helper()
	var complaints strings.Builder
	cmd := p.command(program, args...)
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		p.t.Fatalf("%s: %v\n%s%s", cmd, err, output, &complaints)
	}
	return strings.TrimSpace(string(output))
}

func (p place) read(name string) string {
	p.t.Helper()
	text, err := os.ReadFile(filepath.Join(p.dir, name))
	if err != nil {
		p.t.Fatal(err)
	}
	return string(text)
}

func contains(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%.2000s", what, part, text)
		}
	}
}

// tryProgram has the program name its commit, and run the demo.
func (p place) tryProgram(program string) {
	p.t.Helper()
	commit := checkout(p.t).run("git", "rev-parse", "HEAD")
	contains(p.t, "the version", p.run(program, "version"), "commit "+commit[:12], "storage format 4", "protocol 1")
	contains(p.t, "the demo", p.run(program, "demo"), "Every count was checked")
}
