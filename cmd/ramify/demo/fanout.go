package demo

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ramify-mq/ramify/client"
)

const (
	ordersQueue = "fanout/orders"
	orderCount  = 1000
)

type order struct {
	region string
	total  int
}

// app is a reader of the orders. wants repeats its filter in Go, so that the broker's choice can be checked.
type app struct {
	name, filter string
	wants        func(order) bool
	proxy        int

	consumer *client.Consumer
	expected []client.Message
}

// fanOut draws the tree, and sends orders down it.
func (d *demo) fanOut(ctx context.Context) (err error) {
	apps := []*app{
		{name: "audit", proxy: 0, wants: func(order) bool { return true }},
		{name: "billing", proxy: 0, filter: "total > 100", wants: func(o order) bool { return o.total > 100 }},
		{name: "europe", proxy: 1, filter: `region == "eu"`, wants: func(o order) bool { return o.region == "eu" }},
	}
	for _, a := range apps {
		options := client.ConsumerOptions{App: a.name, AppFilter: a.filter}
		if a.consumer, err = d.consumer(ctx, a.name, d.cluster.Proxies[a.proxy], ordersQueue, options); err != nil {
			return err
		}
	}
	tree, err := d.cluster.Admin().Tree(ctx, ordersQueue)
	if err != nil {
		return err
	}
	d.say("\n1. Each queue has a tree. Its primary stores the messages; replicas and proxies pass them down.")
	d.draw(tree, "   ", "   ")

	d.heading(ctx, "2. Fan-out: each app gets the orders that it asked for.")
	orders, wantedBelow := makeOrders(apps)
	if err := d.put(ctx, ordersQueue, orders); err != nil {
		return err
	}
	deliveries := 0
	for _, a := range apps {
		taken, err := take(ctx, a.name, a.consumer, a.expected)
		if err != nil {
			return err
		}
		deliveries += taken
		d.say("   %-8s got %5s   %s", a.name, commas(taken), cmp.Or(a.filter, "everything"))
	}
	return d.countCopies(ctx, deliveries, wantedBelow)
}

// makeOrders makes the orders, notes which each app expects, and counts those that are wanted below each proxy.
func makeOrders(apps []*app) (orders []client.Message, wantedBelow [proxies]int) {
	regions := []string{"eu", "us", "asia", "us", "latam"}
	for i := range orderCount {
		o := order{region: regions[i%len(regions)], total: 1 + i*37%149}
		m := client.Message{Body: fmt.Appendf(nil, "order %d: total %d, from %s", i+1, o.total, o.region),
			Props: client.Props{"region": o.region, "total": o.total}}
		orders = append(orders, m)
		var below [proxies]int
		for _, a := range apps {
			if a.wants(o) {
				a.expected = append(a.expected, m)
				below[a.proxy] = 1
			}
		}
		for proxy := range below {
			wantedBelow[proxy] += below[proxy]
		}
	}
	return orders, wantedBelow
}

func (d *demo) countCopies(ctx context.Context, deliveries int, wantedBelow [proxies]int) error {
	info, err := d.cluster.Admin().Queue(ctx, ordersQueue)
	if err != nil {
		return err
	}
	tree, err := d.cluster.Admin().Tree(ctx, ordersQueue)
	if err != nil {
		return err
	}
	first, second := d.cluster.Proxies[0].Name, d.cluster.Proxies[1].Name
	toFirst, toSecond := linkTo(tree, first), linkTo(tree, second)
	if err := cmp.Or(
		expect("the number of stored orders", info.Messages, orderCount),
		expect("the number of deliveries through the proxies", toFirst.Deliveries+toSecond.Deliveries, deliveries),
		expect("the number of copies sent to "+first, toFirst.Bodies, wantedBelow[0]),
		expect("the number of copies sent to "+second, toSecond.Bodies, wantedBelow[1])); err != nil {
		return err
	}
	d.say("   That is %s deliveries of %s orders, each stored once.", commas(deliveries), commas(info.Messages))
	d.say("   A link carries an order once, and only if it is wanted: %s went to %s, %s to %s.",
		commas(toFirst.Bodies), first, commas(toSecond.Bodies), second)
	return nil
}

// draw prints a hop and all below it that has consumers. Branch is the drawing before its name, and trunk that before its children.
func (d *demo) draw(hop client.Hop, branch, trunk string) {
	role := hop.Role
	if role == "client" {
		role = "app"
	}
	d.say("%-26s %s", branch+hop.Name, role)
	children := slices.DeleteFunc(slices.Clone(hop.Children), func(child client.Hop) bool { return len(child.Groups) == 0 })
	for i, child := range children {
		if i < len(children)-1 {
			d.draw(child, trunk+"├─ ", trunk+"│  ")
		} else {
			d.draw(child, trunk+"└─ ", trunk+"   ")
		}
	}
}

// hopNamed finds a hop in a tree. It returns the zero value if there is none.
func hopNamed(tree client.Hop, name string) client.Hop {
	if tree.Name == name {
		return tree
	}
	for _, child := range tree.Children {
		if hop := hopNamed(child, name); hop.Name == name {
			return hop
		}
	}
	return client.Hop{}
}

// linkTo returns the counts of the link down to a hop, which are 0 if the tree has no such hop.
func linkTo(tree client.Hop, name string) client.Link {
	if link := hopNamed(tree, name).Link; link != nil {
		return *link
	}
	return client.Link{}
}
