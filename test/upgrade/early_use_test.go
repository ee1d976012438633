//go:build unix

package upgrade

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/internal/ports"
	"github.com/ramify-mq/ramify/test/support/program"
	"github.com/ramify-mq/ramify/test/support/wsclient"
)

func TestThisVersionIsUsedBeforeAnyNodeIsUpgraded(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.wantDoorsToRefuseSchedules()
	c.wantDomainsKeptInAFile()
}

func (c *cluster) wantDoorsToRefuseSchedules() {
	door := ports.For(c.t)
	proxy, err := c.AddProxy(c.ctx, launch.ProxyConfig{Flags: []string{"--http", door}})
	c.must(err)
	c.wantScheduleRefusedOverHTTP(door, http.StatusBadRequest, "invalid")

	c.must(proxy.Terminate())
	proxy.Replace(program.Path)
	c.must(proxy.Restart(c.ctx))
	c.wantScheduleRefusedOverHTTP(door, http.StatusConflict, "version")
	socket := wsclient.Connect(c.t, "http://"+door, wsclient.Msgpack, c.clientToken)
	put := wsclient.Frame{"op": "put", "id": 1, "queue": "later", "messages": []wsclient.Frame{{"body": "early", "delay": 60_000}}}
	if refusal := socket.Call(put, "error"); refusal.Text("code") != "version" {
		c.t.Errorf("the WebSocket door answered %v", refusal)
	}
	if stored := c.run(c.old, "peek", "later"); stored != "" {
		c.t.Errorf("the queue has %s", stored)
	}
}

func (c *cluster) wantScheduleRefusedOverHTTP(door string, status int, code string) {
	c.t.Helper()
	put := strings.NewReader(`{"messages":[{"body":"early","delay":"1m"}]}`)
	request, err := http.NewRequestWithContext(c.ctx, http.MethodPost, "http://"+door+"/v1/queues/priority/later/put", put)
	c.must(err)
	request.Header.Set("Authorization", "Bearer "+c.clientToken)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	c.must(err)
	defer response.Body.Close()
	var answer struct{ Error struct{ Code string } }
	c.must(json.NewDecoder(response.Body).Decode(&answer))
	if response.StatusCode != status || answer.Error.Code != code {
		c.t.Errorf("the door answered %s with %+v, want %d with the code %s", response.Status, answer, status, code)
	}
}

func (c *cluster) wantDomainsKeptInAFile() {
	c.run(c.old, "domain", "apply", "mail", "--mode", "priority", "--ttl", "1h")
	apply := func(text string) string {
		path := filepath.Join(c.dir, "domains.yaml")
		c.must(os.WriteFile(path, []byte(text), 0o600))
		return c.run(program.Path, "domain", "apply", "--file", path)
	}
	if difference := apply(c.run(program.Path, "domain", "export")); difference != "" {
		c.t.Errorf("the export changes:\n%s", difference)
	}
	apply("domains: {mail: {ttl: 2h}}")
	if listed := c.run(c.old, "domain", "ls"); !strings.Contains(listed, "ttl=2h") {
		c.t.Errorf("the file has not changed the TTL:\n%s", listed)
	}
}
