package interop

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/internal/ports"
)

// users is the process of clients/socketio_users.mjs, and the servers that it talks to.
type users struct {
	servers    []*launch.Process
	cmd        *exec.Cmd
	orders     io.Writer
	answers    *bufio.Scanner
	complaints strings.Builder
}

// startApplications runs one for each adapter and client, with a server at each of the site's two doors.
func (s site) startApplications(t *testing.T) *users {
	u, dir := &users{}, t.TempDir()
	script := must(filepath.Abs("clients/socketio_server.mjs"))(t)
	args := []string{"clients/socketio_users.mjs"}
	for _, adapter := range []string{"classic", "sharded"} {
		for _, library := range []string{"ioredis", "node-redis"} {
			name, addrs := adapter+"-"+library, []string{ports.For(t), ports.For(t)}
			for i, door := range []string{s.redis, s.farRedis} {
				_, port, _ := net.SplitHostPort(addrs[i])
				server := must(launch.StartProgram(fmt.Sprint(name, "-", i), dir, nil, "node", script, adapter, library, s.urlOf(door), port))(t)
				t.Cleanup(server.Kill)
				u.servers = append(u.servers, server)
			}
			args = append(args, name+"="+strings.Join(addrs, ","))
		}
	}
	u.cmd = exec.Command("node", args...)
	u.orders, u.answers, u.cmd.Stderr = must(u.cmd.StdinPipe())(t), bufio.NewScanner(must(u.cmd.StdoutPipe())(t)), &u.complaints
	must(0, u.cmd.Start())(t)
	t.Cleanup(u.stop)
	return u
}

func (u *users) stop() {
	_ = u.cmd.Process.Kill()
	_ = u.cmd.Wait()
}

func (u *users) do(t *testing.T, order, when string) {
	t.Helper()
	defer context.AfterFunc(patient(t), func() { _ = u.cmd.Process.Kill() })()
	fmt.Fprintln(u.orders, order)
	if u.answers.Scan() {
		return
	}
	u.stop()
	for _, server := range u.servers {
		if !server.Running() {
			t.Errorf("%s has ended: %s", server.Name, server.LogTail())
		}
	}
	t.Fatalf("%s, the applications did not %s: %s", when, order, &u.complaints)
}

// keepPutting broadcasts through the HTTP door until it is stopped, and fails the test for a put that has no receipt.
func (s site) keepPutting(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var putting sync.WaitGroup
	putting.Go(func() {
		for ctx.Err() == nil {
			r, _ := http.NewRequest(http.MethodPost, "http://"+s.http+"/v1/queues/broadcast/redis/put", strings.NewReader(`{"messages":[{"topic":"http"}]}`))
			r.Header.Set("Authorization", "Bearer "+s.token)
			response, err := http.DefaultClient.Do(r)
			if err != nil {
				t.Errorf("a put over HTTP: %v", err)
				return
			}
			answer, _ := io.ReadAll(response.Body)
			response.Body.Close()
			if response.StatusCode != http.StatusOK {
				t.Errorf("a put over HTTP got %s: %s", response.Status, answer)
				return
			}
		}
	})
	return func() {
		cancel()
		putting.Wait()
	}
}

func TestSocketIOOutlivesFailuresAndRestarts(t *testing.T) {
	needNodeModules(t)
	s := startSite(t, 3)
	u := s.startApplications(t)
	u.do(t, "start", "at first")
	u.do(t, "work", "at first")

	primary := must(s.Primary(patient(t), "broadcast/redis"))(t)
	primary.Kill()
	u.do(t, "work", "after a kill of the primary")
	must(0, primary.Restart(patient(t)))(t)
	must(0, s.WaitHealthy(patient(t)))(t)
	u.do(t, "work", "after its return")

	func() {
		defer s.keepPutting(t)()
		for _, node := range s.Nodes {
			must(0, node.Terminate())(t)
			must(0, node.Restart(patient(t)))(t)
			must(0, s.WaitHealthy(patient(t)))(t)
			u.do(t, "work", "after a restart of "+node.Name)
		}
	}()

	u.do(t, "expect a restart of Redis", "after the restarts of the nodes")
	for _, proxy := range s.Proxies {
		must(0, proxy.Terminate())(t)
		must(0, proxy.Restart(patient(t)))(t)
	}
	u.do(t, "work again", "after the restarts of the proxies")
}
