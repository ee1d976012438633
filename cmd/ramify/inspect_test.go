package main

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/cmd/ramify/doctor"
)

func filesUnder(u *user, dir string) map[string]string {
	files := map[string]string{}
	u.check(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var content []byte
			content, err = os.ReadFile(path)
			files[path] = string(content)
		}
		return err
	}))
	return files
}

func TestInspectListsAStoppedNodeFindsDamageAndChangesNothing(t *testing.T) {
	u, node := withNode(t)
	data := filepath.Dir(u.adminTokenPath())
	u.feed("first\nsecond-of-two\n", "put", "jobs").exits(0)
	u.run("get", "jobs", "-n", "1")
	u.start("inspect", data).exits(exitRefused, "stop the node first")
	node.kill()

	before := filesUnder(u, data)
	u.contains(u.run("inspect", data), "priority/jobs", "default (lag 1, dead 0)", "whole")
	if !maps.Equal(filesUnder(u, data), before) {
		t.Fatal("the directory has changed")
	}
	for path, content := range before {
		if strings.Contains(content, "second-of-two") {
			u.check(os.WriteFile(path, bytes.Replace([]byte(content), []byte("second"), []byte("secund"), 1), 0o600))
			u.contains(u.start("inspect", data).exits(exitRefused, "damaged").stdout.String(), filepath.Base(path))
			return
		}
	}
	t.Fatal("no file has the message")
}

func TestDoctorExaminesEachWayToANodeAndItsHost(t *testing.T) {
	u, node := withNode(t)
	found := map[string]doctor.Result{}
	for _, f := range jsonOf[[]doctor.Finding](u, "doctor") {
		found[f.Check] = f.Result
	}
	if found["UDP"] != doctor.Good || found["TCP"] != doctor.Good || found["clock"] != doctor.Good || found["disk sync"] == "" {
		t.Fatalf("it found %v", found)
	}
	node.kill()
	u.contains(u.start("doctor", "--timeout", "300ms").exits(exitUnreachable).stdout.String(), "failure", "start the server")
}
