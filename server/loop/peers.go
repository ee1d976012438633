package loop

import (
	"maps"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/primary"
)

const (
	// fullFor is how long a copy counts as full after it has said so, which it does with every heartbeat.
	fullFor = 500 * time.Millisecond
	// dateFor is how long the date that a node has sent is used.
	dateFor = 3 * time.Second
	// Clocks agree if they are within agreeWithin of the median. This host's own is taken for it within ownWithin.
	agreeWithin = time.Second
	ownWithin   = 500 * time.Millisecond
)

// peers is what the other copies of a partition have lately said of their hosts.
type peers struct {
	fullNode             model.NodeID
	fullAt, makingRoomAt time.Time
	dates                map[model.NodeID]heardDate
}

// heardDate is what a wall clock showed, and when that arrived.
type heardDate struct{ date, at time.Time }

func (ps *peers) hear(now time.Time, message *wire.Raft) {
	if message.DiskFull {
		ps.fullNode, ps.fullAt = message.From.Node(), now
	}
	if message.MakingRoom {
		ps.makingRoomAt = now
	}
	if message.Date != 0 {
		ps.dates[message.From.Node()] = heardDate{time.Unix(0, message.Date), now}
	}
}

// date is the median of the voters' wall clocks. Of two middle clocks it takes the earlier, so that one wrong clock
// makes nothing look older than it is.
func (ps *peers) date(now, own time.Time, self model.NodeID, voters []uint64) primary.Date {
	maps.DeleteFunc(ps.dates, func(_ model.NodeID, heard heardDate) bool { return now.Sub(heard.at) > dateFor })
	dates := []time.Time{own}
	for _, voter := range voters {
		node := model.CopyID(voter).Node()
		if heard, ok := ps.dates[node]; ok && node != self {
			dates = append(dates, heard.date.Add(now.Sub(heard.at)))
		}
	}
	slices.SortFunc(dates, time.Time.Compare)
	median, later := dates[(len(dates)-1)/2], dates[len(dates)/2]
	agreeing := slices.DeleteFunc(dates, func(date time.Time) bool { return date.Sub(median).Abs() > agreeWithin })
	date := primary.Date{Time: median, Agreed: len(agreeing) > len(voters)/2, Own: own.Sub(median).Abs() <= ownWithin}
	if date.Own {
		date.Time = own
	}
	if !date.Agreed {
		date.Doubt = later.Sub(median)
	}
	return date
}

// host is the loop as its primary sees it.
type host Partition

// FullDisk stops puts while any copy is short of room, since that one could not refuse them when they are replicated.
func (p *host) FullDisk() (name string, full bool) {
	if own, full := p.Process.FullDisk(); full || p.now.Sub(p.peers.fullAt) > fullFor {
		return own, full
	}
	node, _ := p.view.Node(p.peers.fullNode)
	return node.Name, true
}

func (p *host) MakingRoom() bool {
	return p.Process.MakingRoom() || p.now.Sub(p.peers.makingRoomAt) <= fullFor
}

func (p *host) Date() primary.Date {
	return p.peers.date(p.now, p.Process.DateAt(p.now).Round(0), p.Self, p.member.Voters())
}

func (p *host) Founding() model.Founding { return p.view.Founding }
