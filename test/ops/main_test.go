// Package ops tests what an operator leans on: the HTTP listener, probes, metrics, logs and the files in deploy/.
package ops

import (
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/test/support/program"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestMain(m *testing.M) { program.InProcess(m) }

const anyPort = "127.0.0.1:0"

func withHTTP(config *server.NodeConfig) { config.HTTP = anyPort }

func addProxy(c *Cluster, name string) *Proxy {
	p := c.AddProxy(name)
	p.Close()
	p.Config.HTTP, p.Config.Redis = anyPort, anyPort
	p.Start()
	return p
}

// prober trusts any certificate, as a kubelet does.
var prober = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

// get returns the status 0 if nothing answers.
func get(url, token string) (status int, body string) {
	request, _ := http.NewRequest(http.MethodGet, url, nil)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := prober.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func answers(url string, status int, text string) bool {
	got, body := get(url, "")
	return got == status && strings.Contains(body, text)
}

func expect(t *testing.T, url, token string, status int, text string) {
	t.Helper()
	if got, body := get(url, token); got != status || !strings.Contains(body, text) {
		t.Errorf("%s answered %d %.200q, want %d with %q", url, got, body, status, text)
	}
}
