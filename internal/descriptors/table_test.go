package descriptors

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// crowd has a table of 256 descriptors, of which 140 are reserved. That leaves 32 for pending sockets, and 68 for clients.
type crowd struct {
	*Table
	// open has the sockets that the table has not closed.
	open map[*slot]bool
}

func newCrowd() *crowd {
	c := &crowd{NewTable(256), map[*slot]bool{}}
	c.Reserve(140)
	return c
}

func (c *crowd) connect() (p *slot) {
	p = c.enter(func() error { delete(c.open, p); return nil }, nil)
	c.open[p] = true
	return p
}

// fill admits up to so many of a kind.
func (c *crowd) fill(kind Kind, most int) (admitted []*slot, refusal error) {
	for range most {
		p := c.connect()
		if refusal = p.admit(kind); refusal != nil {
			_ = p.close()
			break
		}
		admitted = append(admitted, p)
	}
	return admitted, refusal
}

func TestClientsLeaveRoomForEverybodyElse(t *testing.T) {
	c := newCrowd()
	clients, refusal := c.fill(Client, 300)
	if len(clients) != 68 || c.ClientSlots() != 68 || !strings.Contains(refusal.Error(), "the limit is 256") {
		t.Fatalf("%d clients were admitted, and then: %v", len(clients), refusal)
	}
	proxies, _ := c.fill(Proxy, spareSlots+2)
	admins, _ := c.fill(Admin, 300)
	nodes, _ := c.fill(Node, 4)
	if len(proxies) != spareSlots+2 || len(admins) != spareSlots || len(nodes) != 4 {
		t.Errorf("beside them there is room for %d proxies, %d admins and %d nodes", len(proxies), len(admins), len(nodes))
	}
	if c.open[clients[67]] || c.open[clients[66]] || !c.open[clients[65]] {
		t.Error("the two proxies beyond the spare slots should have those of the two newest clients")
	}
	for p := range c.open {
		_ = p.close()
	}
	if again, _ := c.fill(Client, 300); len(again) != 68 {
		t.Errorf("when all have gone, there is room for %d clients", len(again))
	}
}

func TestNeitherAdminsNorProxiesKeepTheOthersOut(t *testing.T) {
	for crowding, other := range map[Kind]Kind{Admin: Proxy, Proxy: Admin} {
		c := newCrowd()
		first, _ := c.fill(crowding, 300)
		second, _ := c.fill(other, spareSlots)
		if len(first) != 76 || len(second) != spareSlots || len(c.open) != 84 {
			t.Errorf("%d of kind %d and %d of kind %d were admitted, and %d are open", len(first), crowding, len(second), other, len(c.open))
		}
	}
}

func TestAReserveThatGrowsClosesTheNewestClients(t *testing.T) {
	c := newCrowd()
	clients, _ := c.fill(Client, 300)
	if closed := c.Reserve(168); closed != 20 || !c.open[clients[47]] || c.open[clients[48]] {
		t.Errorf("%d were closed, and %d are open", closed, len(c.open))
	}
	c.Reserve(1000)
	if nodes, _ := c.fill(Node, 2); len(c.open) != 2 || len(nodes) != 2 {
		t.Errorf("with too few descriptors for the reserve, %d nodes were admitted and %d sockets are open", len(nodes), len(c.open))
	}
}

func TestSilentConnectionsMakeWayAndNeverPassTheirRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, began := newCrowd(), time.Now()
		first := c.connect()
		for range 256 - 140 - 1 {
			c.connect()
		}
		if time.Since(began) != 0 || !c.open[first] {
			t.Fatal("they should use all that is free")
		}
		next := c.connect()
		if time.Since(began) != pendingGrace || c.open[first] || len(c.open) != 256-140 || next.admit(Client) != nil {
			t.Fatalf("the next came in after %v, and %d are open", time.Since(began), len(c.open))
		}
	})
}
