package primary

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/replica"
)

// SetFullDomains names the domains whose queues, in all partitions together, hold more than they may.
func (p *Partition) SetFullDomains(names []string) { p.fullDomains = names }

// refusalFor says why no put can be stored in a queue now, or is nil.
func (p *Partition) refusalFor(q *replica.Queue) *model.Error {
	if q.Domain.MaxDomainBytes == 0 || !slices.Contains(p.fullDomains, q.Domain.Name) {
		return p.host.PutRefusal()
	}
	share := ""
	if q.BacklogBytes() > 0 {
		share = fmt.Sprintf("; in its queue %s, %s", q.Name, q.WhoHoldsMost())
	}
	return model.Errorf(model.CodeQueueFull, "domain %s is full (%s)%s: consume or purge its queues, or raise --max-domain-bytes",
		q.Domain.Name, humanize.IBytes(uint64(q.Domain.MaxDomainBytes)), share)
}

// PutRefusal says why a put to a queue would be refused now, or is nil.
func (p *Partition) PutRefusal(q *replica.Queue) *model.Error {
	return cmp.Or(p.refusalFor(q), q.Full())
}

const (
	// trimEvery leaves the copies time to free the history that has given way, before more does.
	trimEvery = time.Second
	// trimShare of a partition's history gives way at a time.
	trimShare = 16
)

// makeRoom drops the oldest history while the disk of a copy is full. Each queue gives up the same share of its own.
func (p *Partition) makeRoom() {
	s := &p.sweeper
	if p.level < model.Level2 || p.now.Before(s.nextTrim) || !p.host.MakingRoom() && p.host.PutRefusal() == nil {
		return
	}
	s.nextTrim = p.now.Add(trimEvery)
	all := p.state.HistoryBytes()
	share := float64(max(all/trimShare, p.sizes.TrimBytes)) / float64(max(all, 1))
	for _, q := range p.state.Queues() {
		if q.HistoryBytes() > 0 && !q.Busy() {
			bytes := int64(math.Ceil(min(share, 1) * float64(q.HistoryBytes())))
			p.add(replica.Op{Kind: replica.OpTrim, Queue: q.ID, OpRecord: replica.OpRecord{Bytes: bytes}})
		}
	}
}
