package admin

import (
	"context"

	"github.com/ramify-mq/ramify/client"
)

// consoleTicket needs no other member, so the console can be opened to see why the cluster is down.
func (d *Desk) consoleTicket(_ context.Context, caller Caller, _ struct{}) (client.ConsoleTicket, error) {
	token, err := d.CheckToken(caller.Token)
	if err != nil {
		return client.ConsoleTicket{}, err
	}
	return d.Host.ConsoleTicket(caller.Token, token.Expires)
}
