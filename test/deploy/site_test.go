//go:build linux

package deploy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/test/support/program"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// server is one process as a file describes it.
type server struct {
	// host is the name by which the others find it.
	host      string
	args, env []string
	// tokens has, by its path, each of init's files that it is given.
	tokens map[string]string
	// kept is the directories that outlive the process.
	kept []string
	// probes is URLs that must come to answer 200, with %s for the address.
	probes []string

	ip, namespace, root string
	process             *launch.Process
}

// site is one deployment.
type site struct {
	*Cluster
	t *testing.T
	// tokens is the directory that init wrote.
	tokens string
}

var lastHost atomic.Int32

func read(t *testing.T, path string) string {
	return string(Must(os.ReadFile(filepath.Join("../../deploy", path)))(t))
}

// initIn finds the command line of init in a file's comments.
func initIn(t *testing.T, path string) []string {
	found := regexp.MustCompile(`(?m)^# +ramify (init .*)$`).FindStringSubmatch(read(t, path))
	if found == nil {
		t.Fatalf("%s does not say how to run init", path)
	}
	return strings.Fields(found[1])
}

func newSite(t *testing.T, init []string) *site {
	if program.ErrNoNetwork != nil {
		t.Skipf("this needs network namespaces: %v", program.ErrNoNetwork)
	}
	t.Parallel()
	s := &site{Cluster: &Cluster{T: t}, t: t}
	s.RenewPatience()
	out := slices.Index(init, "--out") + 1
	s.tokens = filepath.Join(t.TempDir(), init[out])
	s.run(slices.Replace(slices.Clone(init), out, out+1, s.tokens)...)
	return s
}

func (s *site) run(args ...string) string {
	s.t.Helper()
	cmd := exec.CommandContext(s.Ctx, program.Path, args...)
	var complaint strings.Builder
	cmd.Env, cmd.Stderr = []string{}, &complaint
	output, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("ramify %v: %v: %s", args, err, &complaint)
	}
	return string(output)
}

func (s *site) addHost(p *server) {
	number := lastHost.Add(1)
	p.ip, p.namespace = fmt.Sprintf("192.0.2.%d", number), fmt.Sprintf("host%d", number)
	// The path of a socket must be short, and that of t.TempDir is not.
	p.root = Must(os.MkdirTemp("", "host"))(s.t)
	s.t.Cleanup(func() { os.RemoveAll(p.root) })
	s.Check(runIP("", "netns add "+p.namespace, "link add name "+p.namespace+" type veth peer name eth0 netns "+p.namespace, "link set "+p.namespace+" master hub up"))
	s.Check(runIP("-n "+p.namespace, "link set lo up", "addr add "+p.ip+"/24 dev eth0", "link set eth0 up"))
	hosts := Must(os.OpenFile(hostsFile, os.O_WRONLY|os.O_APPEND, 0))(s.t)
	defer hosts.Close()
	Must(fmt.Fprintln(hosts, p.ip, p.host))(s.t)

	for _, dir := range p.kept {
		s.Check(os.MkdirAll(p.root+dir, 0o700))
	}
	for path, name := range p.tokens {
		s.Check(os.MkdirAll(filepath.Dir(p.root+path), 0o700))
		s.Check(os.WriteFile(p.root+path, Must(os.ReadFile(filepath.Join(s.tokens, name)))(s.t), 0o400))
	}
}

func (s *site) start(p *server) {
	var env []string
	for _, variable := range p.env {
		env = append(env, regexp.MustCompile(`=@?/`).ReplaceAllStringFunc(variable, func(start string) string { return start[:len(start)-1] + p.root + "/" }))
	}
	process := Must(launch.StartProgram(p.host, s.t.TempDir(), env, "ip", slices.Concat([]string{"netns", "exec", p.namespace, program.Path}, p.args)...))(s.t)
	p.process = process
	s.t.Cleanup(func() {
		process.Kill()
		if s.t.Failed() {
			s.t.Logf("the log of %s ends:\n%s", p.host, process.LogTail())
		}
	})
}

func (s *site) await(p *server, what string, holds func() bool) {
	s.t.Helper()
	s.Await(p.host+" "+what, func() bool {
		if !p.process.Running() {
			s.t.Fatalf("%s has ended", p.host)
		}
		return holds()
	})
}

func answers(ctx context.Context, url string, config *tls.Config) bool {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	response, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

// awaitReady checks certificates as deploy/prometheus does.
func (s *site) awaitReady(p *server) {
	s.t.Helper()
	s.await(p, "is ready", func() bool {
		return strings.Contains("\n"+string(Must(os.ReadFile(p.process.LogFile))(s.t)), "\nready ")
	})
	trusting := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: auth.MemberHost}
	trusting.RootCAs.AppendCertsFromPEM(Must(os.ReadFile(filepath.Join(s.tokens, "ca.crt")))(s.t))
	for _, probe := range p.probes {
		s.await(p, "answers "+probe, func() bool { return answers(s.Ctx, fmt.Sprintf(probe, p.ip), trusting) })
	}
}

// prove starts the proxy before there is a cluster, puts a message through it, restarts a node, and gets the message.
func (s *site) prove(nodes []*server, proxy *server, proxyAddr func() string) {
	all := append([]*server{proxy}, nodes...)
	for _, p := range all {
		s.addHost(p)
	}
	s.start(proxy)
	if len(proxy.probes) > 0 {
		s.await(proxy, "is alive before it has joined", func() bool {
			return answers(s.Ctx, fmt.Sprintf(proxy.probes[0], proxy.ip), &tls.Config{InsecureSkipVerify: true})
		})
	}
	for _, p := range slices.Backward(nodes) {
		s.start(p)
	}
	for _, p := range all {
		s.awaitReady(p)
	}
	asClient := []string{"--token", "@" + filepath.Join(s.tokens, "client.token"), "--server", proxyAddr(), "--timeout", "1m"}
	s.run(append([]string{"put", "jobs", "hello"}, asClient...)...)

	s.Check(nodes[0].process.Terminate())
	for _, p := range nodes {
		if kept, _ := filepath.Glob(p.root + p.kept[0] + "/*"); len(kept) == 0 {
			s.t.Errorf("%s has nothing in %s, which is all that outlives it", p.host, p.kept[0])
		}
	}
	s.start(nodes[0])
	s.awaitReady(nodes[0])
	if got := s.run(append([]string{"get", "jobs", "-n", "1"}, asClient...)...); got != "hello\n" {
		s.t.Errorf("got %q", got)
	}
	listed := s.run("node", "ls", "--json", "--token", "@"+filepath.Join(s.tokens, "admin.token"), "--timeout", "1m")
	for _, p := range nodes {
		if !strings.Contains(listed, `"`+p.host+`:7420"`) {
			s.t.Errorf("no node goes by the name %s, which alone survives a change of address: %s", p.host, listed)
		}
	}
}
