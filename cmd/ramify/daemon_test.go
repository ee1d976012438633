package main

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/ports"
)

func TestEveryServerFlagIsAVariable(t *testing.T) {
	samples := map[string]string{"int": "5", "SIZE": "1.0 GiB", "level": "warn", "bool": "true", "D": "5s"}
	for _, cmd := range []*cobra.Command{newServeCommand(), newProxyCommand()} {
		want := map[*pflag.Flag]string{}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			want[flag] = samples[flag.Value.Type()]
			if want[flag] == "" {
				want[flag] = "7"
			}
			t.Setenv(variableOf(flag.Name), want[flag])
		})
		if err := cmd.PreRunE(cmd, nil); err != nil {
			t.Fatal(err)
		}
		for flag, value := range want {
			if !flag.Changed || !strings.Contains(flag.Value.String(), value) {
				t.Errorf("%s --%s is %q, want %q", cmd.Name(), flag.Name, flag.Value, value)
			}
		}
	}
}

func TestAFlagOverridesItsVariableAndABadOneIsNamed(t *testing.T) {
	t.Parallel()
	u := newUser(t).with("RAMIFY_LISTEN="+ports.For(t), "RAMIFY_NAME=south", "RAMIFY_SOCKET=", "RAMIFY_SERVER=unix://absent.sock")
	u.with("RAMIFY_MEMORY=lots").start("serve").exits(exitUsage, "RAMIFY_MEMORY", "512MiB")
	u.with("RAMIFY_JOIN=").start("serve").exits(exitUsage, "RAMIFY_JOIN is empty")
	u.with("RAMIFY_LOG_LEVEL=loud").start("serve").exits(exitUsage, "debug, info")
	u.with("RAMIFY_HTTP=8420").start("serve").exits(exitUsage, "HOST:PORT")
	u.with("RAMIFY_TLS_CERT=a.pem").start("serve").exits(exitUsage, "give both")
	node := u.with("RAMIFY_LOG_LEVEL=error").serve("serve", "--name", "north")
	u.contains(node.stdout.String(), "ready node north on")
	u.same(node.signal(syscall.SIGTERM).exits(0).stderr.String(), "")
}

func TestATakenHTTPPortIsAnErrorOnlyIfItWasAskedFor(t *testing.T) {
	u, node := withNode(t)
	_, portText, _ := net.SplitHostPort(node.addr())
	var port int
	_, err := fmt.Sscan(portText, &port)
	u.check(err)
	above := fmt.Sprintf("127.0.0.1:%d", port+1000)
	listener := func() string { return jsonOf[client.Status](u, "status").Nodes[0].HTTP }
	u.same(listener(), "http://"+above)
	node.signal(syscall.SIGTERM).exits(0)

	taken, err := net.Listen("tcp", above)
	u.check(err)
	defer taken.Close()
	u.start("serve", "--http", above).exits(exitRefused, "--http", "in use")
	node = u.serve("serve")
	node.awaitText(&node.stderr, "going on without HTTP")
	u.same(listener(), "")
}

func TestNoTokenAndNoMessageIsLogged(t *testing.T) {
	const secret = "s3cr3t"
	u, node := withNode(t, "--log-level", "debug", "--http", "127.0.0.1:0")
	admin, err := os.ReadFile(u.adminTokenPath())
	u.check(err)
	tokens := []string{string(admin), u.run("invite", "proxy"), u.run("invite", "client"), u.run("invite", "node")}
	for i := range tokens {
		tokens[i] = strings.TrimSpace(tokens[i])
	}
	proxy := u.serve("proxy", "--join", tokens[1], "--listen", ports.For(t), "--log-level", "debug")
	second := u.serve("serve", "--join", tokens[3], "--listen", ports.For(t), "--log-level", "debug", "--data", "second")
	via := u.with("RAMIFY_TOKEN="+tokens[2], "RAMIFY_SERVER="+proxy.addr())
	via.run("put", "jobs", secret, "--topic", secret, "--key", secret, "-p", "card="+secret)
	via.run("get", "jobs", "-n", "1", "--exec", "exit 65")
	via.start("status").exits(exitRefused)
	u.run("domain", "apply", "small", "--mode", "priority", "--max-messages", "1")
	via.feed(secret+"\n"+secret+"\n", "put", "small/q").exits(exitRefused)

	// A forged token, and tokens where none belongs.
	at := len(tokens[2]) - 20
	forged := tokens[2][:at] + strings.Map(func(r rune) rune { return map[bool]rune{true: 'B', false: 'A'}[r == 'A'] }, tokens[2][at:at+1]) + tokens[2][at+1:]
	for _, server := range []*process{node, proxy} {
		u.start("put", "jobs", secret, "--token", forged, "--server", server.addr()).exits(exitRefused)
		server.awaitText(&server.stderr, "refused a link")
	}
	wrongRole := u.start("proxy", "--join", tokens[2], "--listen", ports.For(t)).exits(exitRefused)
	request, err := http.NewRequest(http.MethodGet, jsonOf[client.Status](u, "status").Nodes[0].HTTP+"/debug/pprof/?token="+tokens[0], nil)
	u.check(err)
	request.Header.Set("Authorization", "Bearer "+forged)
	response, err := http.DefaultClient.Do(request)
	u.check(err)
	response.Body.Close()

	logs := ""
	for _, server := range []*process{proxy, second, node} {
		logs += server.signal(syscall.SIGTERM).exits(0).stderr.String()
	}
	for line := range strings.Lines(logs) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a line of the log is not JSON: %s", line)
		}
	}
	logs += wrongRole.stderr.String()
	secrets := []string{secret}
	for _, token := range tokens {
		secrets = append(secrets, token[len(token)-16:], token[len(token)/2:][:16])
	}
	for _, part := range secrets {
		if strings.Contains(logs, part) {
			t.Errorf("%q is in the logs:\n%s", part, logs)
		}
	}
}

func TestATerminalGetsTextInWhichAFieldCannotForgeALine(t *testing.T) {
	var out zaptest.Buffer
	logger := newLogger(&out, true, 0)
	logger.Debug("hidden")
	logger.Warn("no link", zap.String("to", "a\n\x1b[2J"))
	if !regexp.MustCompile(`^\d\d:\d\d:\d\d WARN no link \{"to": "a\\n\\u001b\[2J"\}\n$`).MatchString(out.String()) {
		t.Errorf("it wrote %q", out.String())
	}
}

func TestCompletionWorks(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for _, shell := range []string{"bash", "zsh", "fish"} {
		script := u.run("completion", shell)
		u.contains(script, "__complete")
		if _, err := exec.LookPath(shell); err == nil {
			if output, err := exec.Command(shell, "-n", u.writeFile(shell, script)).CombinedOutput(); err != nil {
				t.Errorf("%s does not take its script: %v: %s", shell, err, output)
			}
		}
	}
	u.contains(u.run("__complete", "queue", "re"), "redrive")
	u.contains(u.run("__complete", "serve", "--log"), "--log-level")
	u.contains(u.run("__complete", "invite", ""), "proxy")
}
