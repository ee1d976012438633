// Package admin answers an operator's commands, and diagnoses queues and the cluster. Most commands come in two halves:
// any node takes the operator's call, and passes it to the node that leads the partition, where a method whose name ends
// in Here does the work. Start with Service.Methods, which lists them all.
package admin

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/server/calls"
	"github.com/ramify-mq/ramify/server/controller"
	"github.com/ramify-mq/ramify/server/disk"
	"github.com/ramify-mq/ramify/server/membership"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/server/runner"
	"github.com/ramify-mq/ramify/topology"
)

// The methods that members call on each other.
const (
	// A proxy calls this on any node.
	methodReportProxy = "proxy.report"

	// A parent calls these on its child.
	methodDescribe  = "hop.describe"
	methodKickBelow = "hop.kick"

	// A node calls these on any other.
	methodCheckup    = "node.checkup"
	methodDisk       = "node.disk"
	methodKeepReport = "node.keep_report"
	methodSurvey     = "node.survey"

	// A node calls these on the leader of a group.
	methodSearch           = "topology.search"
	methodSelect           = "topology.select"
	methodRank             = "partition.rank"
	methodTokens           = "topology.tokens"
	methodGroupStatus      = "partition.status"
	methodRegister         = "partition.register"
	methodConfigure        = "partition.configure"
	methodPeek             = "partition.peek"
	methodCensus           = "partition.census"
	methodState            = "partition.state"
	methodEntries          = "partition.entries"
	methodFindMessages     = "partition.find_messages"
	methodChangeMessages   = "partition.change_messages"
	methodWhy              = "partition.why"
	methodKickTop          = "partition.kick"
	methodDescribeTop      = "partition.tree"
	methodCountSubscribers = "partition.count_subscribers"
	methodListSubjects     = "partition.list_subscribers"
)

// Config is what a Service needs of its process.
type Config struct {
	Loops *runner.Loops
	Calls *calls.Router
	// LevelOf is the level that a node has shown on its present link.
	LevelOf func(model.NodeID) model.Level
	// WallClock is this host's date and time, which may be wrong.
	WallClock func() time.Time
	// CertificateTrouble says what is wrong with its --tls-cert, or is empty.
	CertificateTrouble func() string
	// ConsoleTicket lets the holder of a token into the web console of this process.
	ConsoleTicket func(token string, expires time.Time) (client.ConsoleTicket, error)

	// These are set on a node only.
	Controller *controller.Controller
	Disk       *disk.Monitor
	Record     *membership.Store
}

// base is what all the services share.
type base struct {
	Config
	proc *process.Process
}

// The services that have no state of their own.
type (
	queueService  struct{ *base }
	domainService struct{ *base }
	nodeService   struct{ *base }
	tokenService  struct{ *base }
	issuerService struct{ *base }
	// treeService walks the tree of a queue: to show it, to kick a consumer, or to say why messages wait.
	treeService struct{ *base }
)

// Service is all that an operator can call. It is safe to share.
type Service struct {
	*healthService
	backups     *backupService
	subscribers *subscriberService
	searches    searchService
}

// New starts nothing.
func New(proc *process.Process, config Config) *Service {
	b := &base{config, proc}
	return &Service{
		healthService: &healthService{base: b, proxies: &proxyService{base: b}, probing: make(chan struct{}, 1)},
		backups:       &backupService{base: b},
		subscribers:   &subscriberService{base: b},
		searches:      searchService{queueService{b}, make(chan struct{}, maxRankings)},
	}
}

// Methods has the calls that come up a link.
func (s *Service) Methods() rpc.Methods {
	const admin, anyClient = auth.RoleAdmin, auth.RoleClient
	queues, domains, nodes, tokens, trees := queueService{s.base}, domainService{s.base}, nodeService{s.base}, tokenService{s.base}, treeService{s.base}
	issuers, selections := issuerService{s.base}, selectionService{s.base}
	return rpc.Methods{
		wire.MethodQueues:       rpc.Typed(queues.list).For(admin),
		wire.MethodQueueInfo:    rpc.Typed(queues.info).For(admin),
		wire.MethodQueuePurge:   rpc.TypedFor(queues.change(replica.OpPurge)).For(admin),
		wire.MethodQueueRedrive: rpc.TypedFor(queues.change(replica.OpRedrive)).For(admin),
		wire.MethodAppAdd:       rpc.TypedFor(queues.addApp).For(admin),
		wire.MethodAppSeek:      rpc.TypedFor(queues.change(replica.OpSeek)).For(admin),
		wire.MethodAppRm:        rpc.TypedFor(queues.change(replica.OpUnregister)).For(admin),
		wire.MethodQueueRm:      rpc.Typed(queues.remove).For(admin),
		wire.MethodReplyQueueRm: rpc.TypedFor(queues.removeReplyQueue).For(anyClient, admin),
		wire.MethodQueuePeek:    rpc.Method{Run: queues.passOnPeek}.For(anyClient, admin),
		methodCensus:            rpc.Typed(queues.censusHere),
		calls.MethodChange:      rpc.Typed(queues.changeHere),
		methodRegister:          rpc.Typed(queues.registerHere),
		methodPeek:              rpc.Typed(queues.peekHere),

		wire.MethodQueueSearch: rpc.Typed(s.searches.search).For(admin),
		wire.MethodQueueSelect: rpc.Typed(s.searches.search).For(admin),
		methodSearch:           rpc.Typed(s.searches.searchHere),
		methodSelect:           rpc.Typed(s.searches.searchHere),
		methodRank:             rpc.Typed(s.searches.rankHere),

		wire.MethodFindMessages:   selections.passOn(methodFindMessages).For(admin),
		wire.MethodChangeMessages: selections.passOn(methodChangeMessages).For(admin),
		methodFindMessages:        rpc.Records(selections.findHere),
		methodChangeMessages:      rpc.Records(selections.changeHere),

		wire.MethodDomains:     rpc.Plain(domains.list).For(admin),
		wire.MethodDomainApply: rpc.TypedFor(domains.apply).For(admin),
		wire.MethodDomainRm:    rpc.TypedFor(domains.remove).For(admin),
		methodConfigure:        rpc.Typed(domains.configureHere),

		wire.MethodNodeDrain: rpc.TypedFor(nodes.drain).For(admin),
		wire.MethodNodeRm:    rpc.TypedFor(nodes.remove).For(admin),

		wire.MethodInvite:        rpc.Typed(tokens.invite).For(admin),
		wire.MethodTokens:        rpc.Typed(tokens.list).For(admin),
		wire.MethodTokenRevoke:   rpc.TypedFor(tokens.revoke).For(admin),
		wire.MethodConsoleTicket: rpc.TypedFor(tokens.consoleTicket).For(admin).Locally(),
		methodTokens:             rpc.Typed(tokens.listHere),

		wire.MethodIssuers:   rpc.Plain(issuers.list).For(admin),
		wire.MethodIssuerAdd: rpc.TypedFor(issuers.add).For(admin),
		wire.MethodIssuerRm:  rpc.TypedFor(issuers.remove).For(admin),

		wire.MethodTree:   rpc.Typed(trees.tree).For(admin),
		wire.MethodWhy:    rpc.Typed(trees.why).For(admin),
		wire.MethodKick:   rpc.Typed(trees.kick).For(admin),
		methodDescribeTop: rpc.Typed(trees.treeHere),
		methodWhy:         rpc.Typed(trees.whyHere),
		methodKickTop:     rpc.Typed(trees.kickHere),

		wire.MethodStatus:  rpc.Plain(s.Status).For(admin),
		wire.MethodCheckup: rpc.Plain(s.checkup).For(admin),
		methodGroupStatus:  rpc.Typed(s.groupStatusHere),
		methodCheckup:      rpc.Plain(s.checkupHere),
		methodDisk:         rpc.Plain(s.diskHere),

		methodReportProxy: rpc.Records(s.proxies.takeReport).For(auth.RoleProxy),
		methodKeepReport:  rpc.Records(s.proxies.keepReport),
		methodSurvey:      rpc.Record(s.proxies.surveyHere),

		wire.MethodBackupState:   s.backups.passOn(methodState).For(admin),
		wire.MethodBackupEntries: s.backups.passOn(methodEntries).For(admin),
		methodState:              rpc.Typed(s.backups.stateHere),
		methodEntries:            rpc.Typed(s.backups.entriesHere),

		wire.MethodCountSubscribers: s.subscribers.passOn(methodCountSubscribers).For(anyClient, admin),
		wire.MethodListSubjects:     s.subscribers.passOn(methodListSubjects).For(anyClient, admin),
		methodCountSubscribers:      rpc.Records(s.subscribers.countHere),
		methodListSubjects:          rpc.Records(s.subscribers.listSubjectsHere),
	}
}

// MethodsForParents has the calls that come down a link.
func (s *Service) MethodsForParents() rpc.Methods {
	trees := treeService{s.base}
	return rpc.Methods{
		methodDescribe:  rpc.Typed(trees.describe),
		methodKickBelow: rpc.Typed(trees.kickBelow),
	}
}

// proposeNamed proposes a command about one domain, issuer or node, if its name is well formed.
func (b *base) proposeNamed(ctx context.Context, kind, name string, command topology.Command) (struct{}, error) {
	err := model.CheckName(kind, name)
	if err == nil {
		_, err = b.Calls.Propose(ctx, command)
	}
	return struct{}{}, err
}
