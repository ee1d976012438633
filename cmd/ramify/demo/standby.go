package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/ramify-mq/ramify/client"
)

const (
	paymentsQueue             = "priority/payments"
	paymentCount, beforeLeave = 1000, 600
)

// standby shows a standby taking over from an active consumer that leaves with messages unsettled.
func (d *demo) standby(ctx context.Context) error {
	d.heading(ctx, "3. Priority: a standby takes over when the active consumer leaves.")
	active, err := d.consumer(ctx, "active", d.cluster.Proxies[0], paymentsQueue, client.ConsumerOptions{Priority: 10})
	if err != nil {
		return err
	}
	standby, err := d.consumer(ctx, "standby", d.cluster.Proxies[1], paymentsQueue, client.ConsumerOptions{Priority: 1})
	if err != nil {
		return err
	}
	payments := make([]client.Message, paymentCount)
	for i := range payments {
		payments[i].Body = fmt.Appendf(nil, "payment %d", i+1)
	}
	if err := d.put(ctx, paymentsQueue, payments); err != nil {
		return err
	}

	byActive, err := take(ctx, "the active consumer", active, payments[:beforeLeave])
	if err != nil {
		return err
	}
	early := standby.Prefetched()
	if err := expect("the number of payments that the standby got too early", early, 0); err != nil {
		return err
	}
	d.say("   The active one finished %s of %s payments, while the standby got %d.", commas(byActive), commas(len(payments)), early)

	left := time.Now()
	if err := active.Close(); err != nil {
		return err
	}
	byStandby, err := take(ctx, "the standby", standby, payments[beforeLeave:])
	if err != nil {
		return err
	}
	takeover := time.Since(left)
	if err := expect("the number of payments that came twice", standby.Prefetched(), 0); err != nil {
		return err
	}
	d.say("   Then it left. %d ms later the standby had finished the other %s: none lost, none twice.", takeover.Milliseconds(), commas(byStandby))
	return nil
}
