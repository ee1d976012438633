package main

import (
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/ramify-mq/ramify/client"
)

var consoleAddress = regexp.MustCompile(`^(http://127\.0\.0\.1:\d+/console/)#code=(\w{26})\n$`)

func (u *user) signInAt(output string) {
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
