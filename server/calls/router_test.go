package calls

import (
	"context"
	"encoding/json"
	"testing"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/process"
)

// parent is a link that notes the calls which it gets.
type parent struct {
	loop.Link
	sideways bool
	err      error
	got      []wire.Call
}

func (p *parent) Call(_ context.Context, call wire.Call) (json.RawMessage, error) {
	p.got = append(p.got, call)
	return nil, p.err
}

type parents struct {
	Links
	all []loop.Link
}

func (p parents) Parents(model.PartitionID) []loop.Link { return p.all }

func (parents) Detour(l loop.Link) (detour, sideways bool) {
	return l.(*parent).sideways, l.(*parent).sideways
}

var admin = auth.Caller{Role: auth.RoleAdmin, Token: "secret"}

func newRouter(self model.NodeID, links ...loop.Link) *Router {
	proc := process.New(zap.NewNop())
	proc.Self.ID = self
	r := New(proc, nil, parents{all: links})
	method := rpc.Record(func() struct{} { return struct{}{} })
	r.Handle(rpc.Methods{"internal": method, "command": method.For(auth.RoleAdmin), "local": method.For(auth.RoleAdmin).Locally()})
	return r
}

func codeOf(_ json.RawMessage, err error) model.Code {
	if err == nil {
		return ""
	}
	return model.AsError(err).Code
}

func TestAMethodIsOpenToItsRolesAlone(t *testing.T) {
	for _, c := range []struct {
		method string
		caller auth.Caller
		want   model.Code
	}{
		{"command", admin, ""},
		{"command", auth.Caller{Role: auth.RoleClient, Token: "secret"}, model.CodeForbidden},
		{"internal", auth.Caller{Role: auth.RoleNode}, ""},
		{"internal", auth.Caller{Role: auth.RoleNode, Token: "secret"}, model.CodeForbidden},
		{"internal", admin, model.CodeForbidden},
		{"unknown", admin, model.CodeVersion},
	} {
		if got := codeOf(newRouter(1).Answer(t.Context(), c.caller, &wire.Call{Method: c.method})); got != c.want {
			t.Errorf("%s by %+v gave %q", c.method, c.caller, got)
		}
	}
}

func TestAProxyPassesACallUpWithItsCallersTokenUntilAParentAnswers(t *testing.T) {
	down, up, spare := &parent{err: loop.ErrNotPrimary}, &parent{}, &parent{}
	if got := codeOf(newRouter(0, down, up, spare).Answer(t.Context(), admin, &wire.Call{Method: "command", Token: "another"})); got != "" {
		t.Fatalf("it gave %q", got)
	}
	if len(up.got) != 1 || up.got[0].Token != admin.Token || up.got[0].Hops != 1 || len(spare.got) > 0 {
		t.Errorf("the second parent got %+v, and the third %+v", up.got, spare.got)
	}
}

func TestSomeCallsStopAtAProxy(t *testing.T) {
	for _, c := range []struct {
		call wire.Call
		want model.Code
	}{
		{wire.Call{Method: "local"}, ""},
		{wire.Call{Method: wire.MethodBackupState}, model.CodeForbidden},
		{wire.Call{Method: "command", Hops: wire.MaxHops}, model.CodeLimit},
		{wire.Call{Method: "command", Detour: true}, model.CodeUnavailable},
	} {
		beside := &parent{sideways: true}
		if got := codeOf(newRouter(0, beside).Answer(t.Context(), admin, &c.call)); got != c.want || len(beside.got) > 0 {
			t.Errorf("%+v gave %q, and was passed on %d times", c.call, got, len(beside.got))
		}
	}
}
