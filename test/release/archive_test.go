//go:build unix

package release

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestTheArchivesAreWholeAndComeOutTheSameAgain(t *testing.T) {
	user := elsewhere(t)
	script := filepath.Join(checkout(t).dir, "scripts/release")
	native := runtime.GOOS + "/" + runtime.GOARCH
	platforms, args := []string{native}, []string{native}
	if *cross {
		platforms, args = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"}, nil
	}
	user.with("DIST=first").run(script, args...)
	sums := user.read("first/SHA256SUMS")

	for _, platform := range platforms {
		system, arch, _ := strings.Cut(platform, "/")
		found, _ := filepath.Glob(fmt.Sprintf("%s/first/ramify-v*-%s-%s.tar.gz", user.dir, system, arch))
		if len(found) != 1 {
			t.Fatalf("the archives for %s are %q", platform, found)
		}
		name := filepath.Base(found[0])
		contains(t, "SHA256SUMS", sums, fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(user.read("first/"+name))), name))
		user.run("tar", "-xzf", found[0])
		unpacked := user
		unpacked.dir = filepath.Join(user.dir, strings.TrimSuffix(name, ".tar.gz"))
		checkContents(unpacked, system, arch)
		if platform == native {
			unpacked.tryProgram("./ramify")
		}
	}

	// The script builds in a new directory each time, and here with the checkout's module cache and other settings.
	again := checkout(t).with("DIST="+filepath.Join(user.dir, "second"), "CGO_ENABLED=1", "GOFLAGS=-ldflags=-s", "TZ=Asia/Tokyo")
	again.run(script, native)
	contains(t, "the first run's SHA256SUMS", sums, user.read("second/SHA256SUMS"))
}

func checkContents(unpacked place, system, arch string) {
	t := unpacked.t
	build, err := buildinfo.ReadFile(filepath.Join(unpacked.dir, "ramify"))
	if err != nil {
		t.Fatal(err)
	}
	contains(t, "the program's record of its build", build.String(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch, "vcs.modified=false")
	contains(t, "LICENSE", unpacked.read("LICENSE"), "Apache License")
	contains(t, "the README", unpacked.read("README.md"), "docs/start.md")
	contains(t, "the changelog", unpacked.read("CHANGELOG.md"), "# Changelog")
	contains(t, "the start page", unpacked.read("docs/start.md"), "ramify serve")
	licences := unpacked.read("THIRD-PARTY-LICENSES")
	contains(t, "THIRD-PARTY-LICENSES", licences, "The Go Authors")
	for _, linked := range build.Deps {
		contains(t, "THIRD-PARTY-LICENSES", licences, "==== "+linked.Path+"@"+linked.Version+"/")
	}
}
