package httpdoor_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
)

func namesThatAURLCannotHoldAreRefused(t *testing.T, d door) {
	c := d.Dial(d.proxy.Addr())
	for name, escaped := range map[string]string{".": "%2E", "..": "%2E%2E"} {
		refused := map[string]error{}
		_, refused["a producer"] = c.Producer(d.Ctx, name, client.ProducerOptions{})
		_, refused["a consumer"] = c.Consumer(d.Ctx, "fanout/"+name, client.ConsumerOptions{App: "a"})
		_, refused["a subscriber"] = c.Listen(d.Ctx, "broadcast/"+name, client.ListenOptions{})
		_, refused["a consumer's app"] = c.Consumer(d.Ctx, "fanout/names", client.ConsumerOptions{App: name})
		_, refused["an app"] = d.Admin.AddApp(d.Ctx, "fanout/names", name, client.AppOptions{})
		_, refused["a domain's app"] = d.Admin.ApplyDomain(d.Ctx, client.DomainSettings{Name: "names", Mode: client.Fanout, Apps: []string{name}})
		_, refused["an app's queue"] = d.Admin.AddApp(d.Ctx, "fanout/"+name, "a", client.AppOptions{})
		_, refused["a domain"] = d.Admin.ApplyDomain(d.Ctx, client.DomainSettings{Name: name, Mode: client.Priority})
		for what, err := range refused {
			if !errors.Is(err, client.ErrInvalid) || !strings.Contains(err.Error(), "URL") {
				t.Errorf("%s with the name %q gave %v", what, name, err)
			}
		}
		d.expect("invalid", "priority/"+escaped+"/put", `{"messages":[{"body":"a"}]}`)
		r := d.expect("not_found", "priority/"+name+"/put", `{"messages":[{"body":"a"}]}`)
		expectReason(t, "a path with "+name, r.Error.Message, escaped[:3])
	}
	for _, name := range []string{"...", ".a", "a.", ":", "-", "put"} {
		d.put("priority/"+name, "a")
		d.get("priority/"+name, "", "a")
	}
}
