package server

import (
	"context"
	"crypto/sha256"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/server/admin"
	"github.com/ramify-mq/ramify/server/controller"
	"github.com/ramify-mq/ramify/server/disk"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/membership"
	"github.com/ramify-mq/ramify/server/metrics"
	"github.com/ramify-mq/ramify/server/offline"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/storage"
)

const (
	// reservedSegments is held back on the disk, and puts stop when less than as much again is free.
	// Acks, checkpoints and compaction live on that.
	reservedSegments = 2
	minReserve       = 64 << 10
	// settlePatience bounds a new node's wait for the cluster to take it in, before it says that it is ready anyway.
	settlePatience = 5 * time.Second
)

// Node is a running server that stores copies of partitions, and of the topology.
type Node struct {
	*Server
	dir        *storage.Dir
	reserve    *storage.Reserve
	store      *membership.Store
	disk       *disk.Monitor
	copies     *membership.Copies
	adminToken *membership.AdminToken
}

// StartNode founds a cluster, joins one or comes back to its own, and returns when the node can serve.
func StartNode(ctx context.Context, config NodeConfig) (*Node, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	join, authority, err := membership.SplitJoin(config.Join)
	if err != nil {
		return nil, err
	}
	config.Join = join
	n := new(Node)
	n.reserve = storage.NewReserve(config.FS, max(reservedSegments*config.SegmentBytes, minReserve))
	n.dir, err = storage.OpenDir(n.reserve, config.Data)
	if err != nil {
		return nil, err
	}
	if err := n.recall(&config); err != nil {
		n.release(config.Logger)
		return nil, err
	}
	n.Server = newServer(config.Config, n, nil)
	n.consoleFiles = n.dir
	if err := n.start(ctx, config, authority); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// recall reads the node's record, and completes the configuration from its last start.
func (n *Node) recall(config *NodeConfig) (err error) {
	n.store, err = membership.Open(n.dir)
	if err != nil {
		return err
	}
	record := n.store.Get()
	config.Settings, err = record.Complete(membership.Start{Settings: config.Settings, Data: config.Data, Join: config.Join, JoinAt: config.JoinAt,
		Copies: config.Copies, Repeat: config.Repeat, NameIsVariable: config.NameIsVariable}, config.Logger)
	return err
}

// start is given an authority with a founder's token.
func (n *Node) start(ctx context.Context, config NodeConfig, authority *auth.Authority) error {
	record := n.store.Get()
	isNew := record.ID == 0
	if err := n.listen(sha256.Sum256(append([]byte("reset key "), record.Key...))); err != nil {
		return err
	}
	if err := n.identify(ctx, config, authority); err != nil {
		return err
	}
	control := controller.New(n.proc, n.loops, n.calls)
	n.disk = disk.Watch(n.proc, n.reserve, config.Data, n.hasHistory)
	n.copies = membership.NewCopies(n.proc, n.loops, n.calls, n.store)
	n.adminToken = membership.NewAdminToken(n.proc, n.loops, n.calls, n.dir)
	n.calls.Handle(control.Methods())
	n.calls.Handle(membership.Methods(n.proc, n.calls))
	n.startAdmin(admin.Config{Controller: control, Disk: n.disk, Record: n.store})
	n.configureLoops(n.disk, n.copies)
	n.loops.Template.Dir = n.dir
	n.loops.Template.SegmentBytes = config.SegmentBytes
	n.loops.Template.Sizes.Primary.TrimBytes = config.SegmentBytes

	view := n.copies.Open()
	seeds := n.store.Get().Seeds
	n.mesh.LinkTo(seeds)
	// The file of an earlier run is still good, so a full disk need not keep the node from starting.
	if err := n.adminToken.Refresh(view); err != nil && (view.Version == 0 || !errors.Is(err, storage.ErrDiskFull)) {
		return err
	}
	n.writeCA()
	n.serve()
	membership.AnnounceAddr(n.proc, n.calls)
	n.mesh.StartSeeking(seeds)
	control.Start()
	n.admin.KeepProxyList()
	return n.settle(ctx, isNew)
}

// identify makes the process a member, and records that with what the next start may repeat.
func (n *Node) identify(ctx context.Context, config NodeConfig, authority *auth.Authority) error {
	record := n.store.Get()
	isRestored := record.IsJustRestored()
	record.Settings = n.config.Settings
	// If the same command line comes without its variables, they have been taken away, so they are not to be repeated.
	if config.OnlyVariables {
		record.Settings = membership.Settings{Name: n.config.Name, Listen: n.config.Listen, Advertise: n.config.Advertise}
	}
	var err error
	if record.ID == 0 {
		err = n.newcomer().Enrol(ctx, &record, config.Copies, authority)
	} else if isRestored {
		err = offline.NameRestored(n.dir, record.TopologyCopy(), record.Settings.Name)
	}
	if err != nil {
		return err
	}
	if err := n.store.Update(func(r *membership.Record) { *r = record }); err != nil {
		return err
	}
	n.proc.Self.HTTP = n.http.url()
	return record.Assume(n.proc, config.CertificateLifetime)
}

// settle lets the copies and primaries of a new or lone node come to rest, so that what is started next meets no hand-over.
// Any other node waits a moment for its links, since one that is no longer a member hears so from the first that it reaches.
func (n *Node) settle(ctx context.Context, isNew bool) error {
	if isNew || len(n.proc.View().Nodes) <= 1 {
		waiting, cancel := context.WithTimeout(ctx, settlePatience)
		defer cancel()
		n.proc.Await(waiting, func() bool {
			status, err := n.admin.Status(waiting)
			return err == nil && status.Healthy && n.adminToken.Recorded()
		})
	} else {
		n.mesh.AwaitLinks(ctx, 0)
	}
	select {
	case err := <-n.Failed():
		return err
	default:
		return ctx.Err()
	}
}

// AdminToken is the one in the node's data directory.
func (n *Node) AdminToken() string { return n.adminToken.Text() }

// Methods lists the calls that it answers.
func (n *Node) Methods() []string { return n.calls.Methods() }

func (n *Node) follow(view *model.View) {
	if view.Former(n.proc.Self.ID) {
		n.proc.Fail(process.ErrFormerMember(n.Name()))
	}
	n.copies.Place(view)
	if err := n.store.Update(func(r *membership.Record) { r.Seeds = view.Nodes }); err != nil {
		n.proc.Logger.Warn("the list of nodes was not saved", zap.Error(err))
	}
	if err := n.adminToken.Refresh(view); err != nil {
		n.proc.Logger.Warn("the token file was not updated", zap.Error(err))
	}
}

func (n *Node) cutOff() string {
	if up, all := n.mesh.Count(); up == 0 && all > 0 && n.loops.ViewIfLeading() == nil {
		return "the node has no link to the others"
	}
	return ""
}

func (n *Node) unready(ctx context.Context) string {
	if reason := n.cutOff(); reason != "" {
		return reason
	}
	if !n.admin.HasCaughtUp(ctx) {
		return "the node's copies have yet to catch up with their primaries"
	}
	return ""
}

func (n *Node) hasHistory() bool {
	return n.loops.Any(func(p *loop.Partition) bool { return p.HistoryBytes() > 0 })
}

func (n *Node) measure(m *metrics.Snapshot) {
	m.Disk = &metrics.Disk{Free: n.reserve.Free(), Full: n.disk.Full()}
	if up, missing, known := n.admin.CountProxies(); known {
		m.Proxies = map[string]int{"up": up, "missing": missing}
	}
}

func (n *Node) leave() { n.handOver() }

// writeCA leaves the cluster's certificate where the operator of an HTTP or Redis client can find it.
func (n *Node) writeCA() {
	if n.http == nil && n.redis == nil {
		return
	}
	if err := n.dir.WritePlainFile(CAFile, n.proc.Trust().Marshal()); err != nil {
		n.proc.Logger.Warn("the cluster's certificate was not written", zap.Error(err))
	}
}

func (n *Node) release(logger *zap.Logger) {
	if err := n.dir.Close(); err != nil {
		logger.Warn("closing the data directory", zap.Error(err))
	}
	n.reserve.Release()
}
