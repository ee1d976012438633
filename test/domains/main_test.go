// Package domains tests an operator's half of a queue, on real sockets and files: a domain's limits, apps, seeks and peeks.
// What takes time, or needs a frame to be lost, is in package faults.
package domains

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/test/support/program"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestMain(m *testing.M) {
	WaitTogether()
	program.InProcess(m)
}

// rig is a cluster that is used, and managed, only through a proxy.
type rig struct {
	*Cluster
	at    *client.Client
	admin client.Admin
	proxy string
}

func start(t *testing.T, nodes int, tune ...func(*server.NodeConfig)) *rig {
	t.Parallel()
	c := Start(t, nodes, tune...)
	proxy := c.AddProxy("proxy").Addr()
	at := c.Dial(proxy)
	return &rig{c, at, at.Admin(), proxy}
}

func (r *rig) apply(settings client.DomainSettings) client.Domain {
	r.T.Helper()
	return Must(r.admin.ApplyDomain(r.Ctx, settings))(r.T)
}

func (r *rig) addApp(queue, app string, options client.AppOptions) (added bool) {
	r.T.Helper()
	return Must(r.admin.AddApp(r.Ctx, queue, app, options))(r.T)
}

func (r *rig) app(queue, name string) client.AppInfo {
	r.T.Helper()
	apps := r.Info(queue).Apps
	at := slices.IndexFunc(apps, func(app client.AppInfo) bool { return app.Name == name })
	if at < 0 {
		r.T.Fatalf("%s has no app %s: %+v", queue, name, apps)
	}
	return apps[at]
}

// drain has an app ack its next messages, and returns their numbers when that is committed.
func (r *rig) drain(queue, app string, count int) []int {
	r.T.Helper()
	s := r.Consumer(r.at, queue, client.ConsumerOptions{App: app, Limit: count})
	numbers := r.Drain(s, count)
	r.Check(s.Close())
	return numbers
}

func (r *rig) peek(queue string, options client.PeekOptions) (numbers []int) {
	r.T.Helper()
	for m, err := range r.at.Peek(r.Ctx, queue, options) {
		numbers = append(numbers, Number(Must(m, err)(r.T).Message))
	}
	return numbers
}

func (r *rig) peekError(queue string, options client.PeekOptions) error {
	for _, err := range r.at.Peek(r.Ctx, queue, options) {
		return err
	}
	return nil
}

// failOver stops a queue's primary for good. It hands over first, since an election would cost real time.
func (r *rig) failOver(queue string) {
	r.T.Helper()
	primary, _ := r.Primary(queue)
	primary.Shutdown()
}

func (r *rig) restart() {
	r.T.Helper()
	for _, n := range r.Nodes {
		n.Close()
	}
	for _, n := range r.Nodes {
		n.Start()
	}
}

func (r *rig) refused(err, cause error, parts ...string) {
	r.T.Helper()
	if !errors.Is(err, client.ErrRefused) || !errors.Is(err, cause) {
		r.T.Fatalf("got %v, want a refusal for %q", err, cause)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			r.T.Fatalf("the refusal does not say %q: %v", part, err)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }

func where(numbers []int, wanted func(int) bool) []int {
	return slices.DeleteFunc(numbers, func(n int) bool { return !wanted(n) })
}
