package console_test

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/server/console"
	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

// dataDir is a data directory whose writes can be made to fail.
type dataDir struct {
	*storage.Dir
	path   string
	broken atomic.Bool
}

func newDataDir(t *testing.T) *dataDir {
	path := t.TempDir()
	dir := testcluster.Must(storage.OpenDir(storage.OwnedLike(path), path))(t)
	t.Cleanup(func() { dir.Close() })
	return &dataDir{Dir: dir, path: path}
}

func (d *dataDir) WriteFile(name string, data []byte) error {
	if d.broken.Load() {
		return errors.New("the disk is broken")
	}
	return d.Dir.WriteFile(name, data)
}

func (v visitor) at(pages *console.Console) visitor {
	v.pages = pages
	return v
}

func keepsSessions(t *testing.T, c *testcluster.Cluster) {
	dir, revokedToken := newDataDir(t), c.Invite("admin")
	before := newConsole(c, dir)
	enter := func(token string, expires time.Time) visitor {
		return visitor{t: t, pages: before}.signIn(before.Ticket(token, expires))
	}
	kept, idle, signedOut := enter(c.Token, time.Time{}), enter(c.Token, time.Time{}), enter(c.Token, time.Time{})
	revoked, expiring := enter(revokedToken, time.Time{}), enter(c.Token, time.Now().Add(10*time.Minute))
	signedOut.expect(http.StatusOK, "POST sign-out")
	// Nothing more is written, as after a crash.
	dir.broken.Store(true)
	before.Close()
	dir.broken.Store(false)
	kept.expect(http.StatusServiceUnavailable, "GET domains")

	saved := testcluster.Must(os.ReadFile(filepath.Join(dir.path, "console")))(t)
	if bytes.Contains(saved, []byte(c.Token[len(c.Token)-20:])) || bytes.Contains(saved, []byte(kept.secret)) {
		t.Errorf("the file has a token or a secret: %s", saved)
	}
	c.Check(c.Admin.RevokeToken(c.Ctx, revokedToken))

	after := newConsole(c, dir)
	defer after.Close()
	now := time.Now().Add(30 * time.Minute)
	after.SetClock(func() time.Time { return now })
	kept.at(after).expect(http.StatusOK, "GET domains")
	signedOut.at(after).expect(http.StatusUnauthorized, "GET domains")
	expiring.at(after).expect(http.StatusUnauthorized, "GET domains")
	c.Await("the revoked token's session has ended", func() bool {
		status, _ := revoked.at(after).call("GET domains")
		return status == http.StatusUnauthorized
	})
	now = now.Add(31 * time.Minute)
	kept.at(after).expect(http.StatusOK, "GET domains")
	idle.at(after).expect(http.StatusUnauthorized, "GET domains")
}

func survivesItsFiles(t *testing.T, c *testcluster.Cluster) {
	dir := newDataDir(t)
	c.Check(dir.WriteFile("console", []byte("not JSON")))
	dir.broken.Store(true)
	pages := newConsole(c, dir)
	defer pages.Close()
	v := visitor{t: t, pages: pages}.signIn(pages.Ticket(c.Token, time.Time{}))
	v.expect(http.StatusOK, "GET domains")
	v.expect(http.StatusServiceUnavailable, "POST sign-out")
	v.expect(http.StatusUnauthorized, "GET domains")
	v.expect(http.StatusServiceUnavailable, "POST sign-out")
	dir.broken.Store(false)
	v.expect(http.StatusOK, "POST sign-out")
	if saved := testcluster.Must(dir.ReadFile("console"))(t); string(saved) != "{}" {
		t.Errorf("after the sign-out, the file has %s", saved)
	}
}
