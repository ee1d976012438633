package ops

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestStatusNamesEveryNodesListener(t *testing.T) {
	t.Parallel()
	c := Start(t, 2, withHTTP)
	names := func() bool {
		nodes := Must(c.Admin.Status(c.Ctx))(t).Nodes
		return nodes[0].HTTP == c.Nodes[0].HTTP() && nodes[1].HTTP == c.Nodes[1].HTTP()
	}
	c.Await("status has both addresses", names)
	expect(t, c.Nodes[1].HTTP()+"/healthz", "", http.StatusOK, "ok")

	was := c.Nodes[1].HTTP()
	c.Nodes[1].Close()
	c.Nodes[1].Config.HTTP = server.HTTPOff
	c.Nodes[1].Start()
	c.Await("status has lost one", names)
	if c.Nodes[1].HTTP() != "" {
		t.Errorf("it serves %s, and served %s", c.Nodes[1].HTTP(), was)
	}
}

func TestALocalClientIsCheckedLikeAnyAndEndsWithItsServer(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	proxy, foreign := addProxy(c, "edge"), Start(t, 1).Token
	for _, s := range []*server.Server{proxy.Server, c.Nodes[0].Server} {
		if _, err := s.DialLocal(c.Ctx, client.Config{Token: foreign}); !errors.Is(err, client.ErrUnauthorized) {
			t.Errorf("%s: another cluster's token gave %v", s.Name(), err)
		}
		local := Must(s.DialLocal(c.Ctx, client.Config{Token: c.Invite("client")}))(t)
		if _, err := local.Admin().Status(c.Ctx); !errors.Is(err, client.ErrRefused) {
			t.Errorf("%s: a client's call for an admin gave %v", s.Name(), err)
		}
		producer := Must(local.Producer(c.Ctx, "jobs", client.ProducerOptions{}))(t)
		Must(producer.Put(c.Ctx, client.Message{}))(t)
		s.Close()
		if _, err := producer.Put(c.Ctx, client.Message{}); err == nil || c.Ctx.Err() != nil {
			t.Errorf("%s: a put after its end gave %v", s.Name(), err)
		}
		local.Close()
	}
}

func TestASchemeDecidesOnTLSAndIsRemembered(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	node := c.Nodes[0]
	for _, try := range []struct{ flag, url string }{
		{"0.0.0.0:0", "https://127.0.0.1:"}, {"https://127.0.0.1:0/", "https://127.0.0.1:"}, {"http://0.0.0.0:0", "http://127.0.0.1:"}, {"", "http://127.0.0.1:"},
	} {
		node.Close()
		node.Config.HTTP = try.flag
		node.Config.Repeat = try.flag == ""
		node.Start()
		if !strings.HasPrefix(node.HTTP(), try.url) {
			t.Fatalf("with %q it advertises %q", try.flag, node.HTTP())
		}
		expect(t, node.HTTP()+"/v1/ca", "", http.StatusOK, "CERTIFICATE")
		ticket := Must(c.Dial().Admin().ConsoleTicket(c.Ctx))(t)
		if !strings.HasPrefix(ticket.URL, node.HTTP()) || ticket.ClusterCertificate != strings.HasPrefix(try.url, "https") {
			t.Errorf("with %q the console's ticket is %+v", try.flag, ticket)
		}
	}
	for _, bad := range []string{"http://", "http://localhost", "http://off", "ws://127.0.0.1:0", "http://127.0.0.1:0/v1"} {
		_, err := server.StartProxy(c.Ctx, server.ProxyConfig{Config: server.Config{Settings: server.Settings{HTTP: bad}}})
		if err == nil || !strings.Contains(err.Error(), "--http needs") {
			t.Errorf("%q gave %v", bad, err)
		}
	}
}
