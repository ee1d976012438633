package admin

import (
	"context"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// removeReplyQueue is the one removal that a client may ask for. The secret is its right to.
// It takes no ID from the caller, since that could be any queue's.
func (d *Desk) removeReplyQueue(ctx context.Context, caller Caller, named wire.OwnReplyQueue) (struct{}, error) {
	if !model.IsReplyQueue(named.Name) {
		return struct{}{}, model.Errorf(model.CodeForbidden, "%.300q is not a reply queue, so only an admin may remove it", named.Name)
	}
	if refusal := caller.RefuseGet(named.Name, named.Secret); refusal != nil {
		return struct{}{}, refusal
	}
	queue, err := d.findQueue(ctx, named.Name)
	if err != nil {
		return struct{}{}, err
	}
	return d.removeQueue(ctx, wire.Aim{Location: model.Location{ID: queue.ID, Partition: queue.Partition}, Name: queue.Name})
}
