package consensus

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
)

// commitNotices holds back the empty appends by which Raft tells each follower at once of every commit. With their
// answers they would be half of a lightly loaded group's messages, and nobody who waits for a receipt or a delivery
// needs them. The next append carries the commit index anyway, and without one the notice goes at the next tick.
type commitNotices struct{ followers []noticed }

type noticed struct {
	id uint64
	// commit is the index in the last append that was sent, and held the notice of a later one, or nil.
	commit uint64
	held   *pb.Message
}

// hold reports whether it has taken the message. An empty append that says nothing new is Raft's search for
// a lost one, and goes at once.
func (n *commitNotices) hold(message *pb.Message) bool {
	if message.GetType() != pb.MsgApp {
		return false
	}
	at := slices.IndexFunc(n.followers, func(f noticed) bool { return f.id == message.GetTo() })
	if at < 0 {
		n.followers = append(n.followers, noticed{id: message.GetTo(), commit: message.GetCommit()})
		return false
	}
	f := &n.followers[at]
	if len(message.GetEntries()) == 0 && message.GetCommit() > f.commit {
		f.held = message
		return true
	}
	f.commit, f.held = message.GetCommit(), nil
	return false
}

// release sends what is held.
func (n *commitNotices) release(send func(*pb.Message)) {
	for i := range n.followers {
		if f := &n.followers[i]; f.held != nil {
			send(f.held)
			f.commit, f.held = f.held.GetCommit(), nil
		}
	}
}
