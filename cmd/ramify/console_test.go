package main

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/ramify-mq/ramify/client"
)

var consoleAddress = regexp.MustCompile(`^(http://127\.0\.0\.1:\d+/console/)#code=(\w{26})\n$`)

// signInAt returns a function that makes a call in the new session, and gives the status of its answer.
func (u *user) signInAt(output string) (status func() int) {
	u.t.Helper()
	parts := consoleAddress.FindStringSubmatch(output)
	if parts == nil {
		u.t.Fatalf("%q is not an address alone", output)
	}
	request, err := http.NewRequest(http.MethodPost, parts[1]+"api/sign-in", nil)
	u.check(err)
	request.Header.Set("Authorization", "Bearer "+parts[2])
	answer, err := http.DefaultClient.Do(request)
	u.check(err)
	defer answer.Body.Close()
	u.same(answer.Status, "200 OK")
	var signedIn struct{ Session string }
	u.check(json.NewDecoder(answer.Body).Decode(&signedIn))
	return func() int {
		request, err := http.NewRequest(http.MethodGet, parts[1]+"api/domains", nil)
		u.check(err)
		request.Header.Set("Authorization", "Bearer "+signedIn.Session)
		answer, err := http.DefaultClient.Do(request)
		u.check(err)
		defer answer.Body.Close()
		return answer.StatusCode
	}
}

func TestAServedConsolesSessionEndsWithItsTokenThoughTheFileHasAnother(t *testing.T) {
	u, _ := withNode(t)
	first := u.run("invite", "admin")
	serving := u.start("console", "--serve", "--token", "@"+u.writeFile("console.token", first))
	serving.awaitText(&serving.stdout, "\n")
	status := u.signInAt(serving.stdout.String())
	u.writeFile("console.token", u.run("invite", "admin"))
	if got := status(); got != http.StatusOK {
		t.Fatalf("before the revocation, a call gave %d", got)
	}
	u.run("token", "revoke", strings.TrimSpace(first), "--yes")
	u.await("the session has ended", func() bool { return status() == http.StatusUnauthorized })
	serving.signal(syscall.SIGINT).exits(0)
}

func TestConsolePrintsAnAddressThatSignsIn(t *testing.T) {
	u, _ := withNode(t, "--http", "127.0.0.1:0")
	u.signInAt(u.run("console"))

	serving := u.start("console", "--serve")
	serving.awaitText(&serving.stdout, "\n")
	u.signInAt(serving.stdout.String())
	serving.signal(syscall.SIGINT).exits(0)

	u.start("console", "--serve", "--token", strings.TrimSpace(u.run("invite", "client"))).exits(1, "invite admin")
	u.start("console", "--port", "8000").exits(2, "--serve")
}

func TestConsoleSaysWhatToDoWithAnAddressThatABrowserCannotOpen(t *testing.T) {
	for ticket, want := range map[*client.ConsoleTicket]string{
		{URL: "http://127.0.0.1:8420/console/", Machine: "here"}:                         "",
		{URL: "https://mq.test:8420/console/", Machine: "far"}:                           "",
		{URL: "http://mq.test:8420/console/", Machine: "far"}:                            "load balancer",
		{URL: "http://127.0.0.1:8420/console/", Machine: "far"}:                          "ssh -N -L 127.0.0.1:8420:127.0.0.1:8420 far",
		{URL: "https://mq.test:8420/console/", Machine: "far", ClusterCertificate: true}: "--tls-cert",
	} {
		if got := consoleAdvice(*ticket, "here"); !strings.Contains(got, want) || strings.Contains(got, "console --serve") != (want != "") {
			t.Errorf("%+v gives %q", ticket, got)
		}
	}
}
