//go:build linux

package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestGitIgnoresTheSecretsThatTheManualWritesInACheckout(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip(err)
	}
	checkout := t.TempDir()
	git := func(args ...string) (string, error) {
		cmd := exec.Command("git", args...)
		cmd.Dir, cmd.Env = checkout, []string{"HOME=" + checkout}
		output, err := cmd.Output()
		return string(output), err
	}
	Must(git("init"))(t)
	if err := os.WriteFile(filepath.Join(checkout, ".gitignore"), []byte(read(t, "../.gitignore")), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"deploy/kubernetes/tokens/node.token", "deploy/admin.token", "shop.token", "monday.backup", ".monday.backup.1234"} {
		if _, err := git("check-ignore", path); err != nil {
			t.Errorf("%s is not ignored: %v", path, err)
		}
	}
	if ignored, err := git("check-ignore", "test/formats/testdata/format-3/compacted/admin.token"); err == nil {
		t.Errorf("a recording would lack %s", ignored)
	}
}

func TestTheBuilderIsSentTheProgramsSourceAndNothingElse(t *testing.T) {
	rules := strings.Split(read(t, "Dockerfile.dockerignore"), "\n")
	if !slices.Contains(rules, "*") {
		t.Fatal("whatever lies in the checkout is sent to the builder")
	}
	packages := Must(exec.Command("go", "list", "-deps", "../../cmd/ramify").Output())(t)
	for _, path := range valuesOf(string(packages), "github.com/ramify-mq/ramify/") {
		if top, _, _ := strings.Cut(path, "/"); !slices.Contains(rules, "!"+top) {
			t.Errorf("the builder is not sent %s", path)
		}
	}
}
