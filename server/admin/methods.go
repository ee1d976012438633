package admin

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
)

// The methods that members call.
const (
	MethodJoin      = "join"
	methodOpenQueue = "queue.open"
	// methodReportCertificate is from a proxy to any node.
	methodReportCertificate = "certificate.report"
	// A parent calls these on its child.
	methodDescribe  = "hop.describe"
	methodKickBelow = "hop.kick"
	// A node calls these on any other.
	methodCheckup      = "node.checkup"
	methodDisk         = "node.disk"
	methodCertificates = "node.certificates"

	// methodClock is answered by the node or proxy that gets it, and never passed up.
	methodClock = "clock"

	// Nodes call these on the leader of a group.
	methodPropose      = "topology.propose"
	methodSearch       = "topology.search"
	methodLookUp       = "topology.look"
	methodTokens       = "topology.tokens"
	methodGroupStatus  = "partition.status"
	methodWeigh        = "topology.weigh"
	methodChange       = "partition.change"
	methodRegister     = "partition.register"
	methodConfigure    = "partition.configure"
	methodAdopt        = "partition.adopt"
	methodPeek         = "partition.peek"
	methodBacklogBytes = "partition.backlog"
	methodSetFull      = "partition.full"
	methodCensus       = "partition.census"
	methodState        = "partition.state"
	methodEntries      = "partition.entries"
	methodWhy          = "partition.why"
	methodKickTop      = "partition.kick"
	methodDescribeTop  = "partition.tree"

	methodCountSubscribers = "partition.count_subscribers"
	methodListSubjects     = "partition.list_subscribers"
)

type method struct {
	// roles may call it. If there are none, only a node may, and its token is not enough.
	roles []auth.Role
	run   handler
}

type handler func(context.Context, *Desk, Caller, json.RawMessage) (json.RawMessage, error)

var methods map[string]method

func init() {
	admins := []auth.Role{auth.RoleAdmin}
	methods = map[string]method{
		wire.MethodStatus:        {admins, plain((*Desk).Status)},
		wire.MethodInvite:        {admins, typed((*Desk).invite)},
		wire.MethodTokens:        {admins, typed((*Desk).tokens)},
		wire.MethodTokenRevoke:   {admins, typedFor((*Desk).revoke)},
		wire.MethodQueues:        {admins, typed((*Desk).queues)},
		wire.MethodQueueSearch:   {admins, typed((*Desk).searchQueues)},
		wire.MethodConsoleTicket: {admins, typedFor((*Desk).consoleTicket)},
		wire.MethodQueueInfo:     {admins, typed((*Desk).queueInfo)},
		wire.MethodQueuePurge:    {admins, changeQueue(replica.OpPurge)},
		wire.MethodQueueRedrive:  {admins, changeQueue(replica.OpRedrive)},
		wire.MethodAppAdd:        {admins, typedFor((*Desk).addApp)},
		wire.MethodAppSeek:       {admins, changeQueue(replica.OpSeek)},
		wire.MethodAppRm:         {admins, changeQueue(replica.OpUnregister)},
		wire.MethodQueueRm:       {admins, typed((*Desk).removeQueue)},
		wire.MethodBackupState:   {admins, passOnBackup(methodState)},
		wire.MethodBackupEntries: {admins, passOnBackup(methodEntries)},
		wire.MethodCheckup:       {admins, plain((*Desk).checkup)},
		wire.MethodWhy:           {admins, typed((*Desk).why)},
		wire.MethodKick:          {admins, typed((*Desk).kick)},
		wire.MethodTree:          {admins, typed((*Desk).tree)},
		wire.MethodDomains:       {admins, plain((*Desk).domains)},
		wire.MethodDomainApply:   {admins, typedFor((*Desk).applyDomain)},
		wire.MethodDomainRm:      {admins, typedFor(removeDomain)},
		wire.MethodNodeDrain:     {admins, typedFor(drainNode)},
		wire.MethodNodeRm:        {admins, typedFor((*Desk).removeNode)},

		wire.MethodReplyQueueRm: {[]auth.Role{auth.RoleClient, auth.RoleAdmin}, typedFor((*Desk).removeReplyQueue)},

		wire.MethodQueuePeek: {[]auth.Role{auth.RoleClient, auth.RoleAdmin}, passOnPeek},

		wire.MethodCountSubscribers: {[]auth.Role{auth.RoleClient, auth.RoleAdmin}, passOnCensus(methodCountSubscribers)},
		wire.MethodListSubjects:     {[]auth.Role{auth.RoleClient, auth.RoleAdmin}, passOnCensus(methodListSubjects)},
		methodCountSubscribers:      {nil, records((*Desk).countSubscribersHere)},
		methodListSubjects:          {nil, records((*Desk).listSubjectsHere)},

		MethodJoin:      {[]auth.Role{auth.RoleNode, auth.RoleProxy}, typedFor((*Desk).join)},
		methodClock:     {[]auth.Role{auth.RoleNode, auth.RoleProxy}, record((*Desk).clockHere)},
		methodOpenQueue: {[]auth.Role{auth.RoleProxy}, typed((*Desk).openQueue)},

		methodReportCertificate: {[]auth.Role{auth.RoleProxy}, typed((*Desk).takeReport)},
		methodCertificates:      {nil, record((*Desk).certificatesHere)},

		methodPropose:      {nil, typed((*Desk).proposeHere)},
		methodSearch:       {nil, typed((*Desk).searchHere)},
		methodLookUp:       {nil, typed((*Desk).lookUpHere)},
		methodTokens:       {nil, typed((*Desk).tokensHere)},
		methodGroupStatus:  {nil, typed((*Desk).groupStatusHere)},
		methodChange:       {nil, typed((*Desk).changeHere)},
		methodRegister:     {nil, typed((*Desk).registerHere)},
		methodConfigure:    {nil, typed((*Desk).configureHere)},
		methodAdopt:        {nil, typed((*Desk).adoptHere)},
		methodPeek:         {nil, typed((*Desk).peekHere)},
		methodWeigh:        {nil, typed((*Desk).weighHere)},
		methodBacklogBytes: {nil, typed((*Desk).backlogBytesHere)},
		methodSetFull:      {nil, typed((*Desk).setFullHere)},
		methodCensus:       {nil, typed((*Desk).censusHere)},
		methodState:        {nil, typed((*Desk).stateHere)},
		methodEntries:      {nil, typed((*Desk).entriesHere)},
		methodCheckup:      {nil, plain((*Desk).checkupHere)},
		methodWhy:          {nil, typed((*Desk).whyHere)},
		methodKickTop:      {nil, typed((*Desk).kickHere)},
		methodDisk:         {nil, plain((*Desk).diskHere)},
		methodDescribeTop:  {nil, typed((*Desk).treeHere)},
	}
}

// Methods lists the calls that a node answers.
func Methods() []string { return slices.Sorted(maps.Keys(methods)) }

// plain makes a handler of a method that takes no request.
func plain[Answer any](run func(*Desk, context.Context) (Answer, error)) handler {
	return typed(func(d *Desk, ctx context.Context, _ struct{}) (Answer, error) { return run(d, ctx) })
}

// typed makes a handler of a method that does not depend on who calls it.
func typed[Request, Answer any](run func(*Desk, context.Context, Request) (Answer, error)) handler {
	return typedFor(func(d *Desk, ctx context.Context, _ Caller, request Request) (Answer, error) {
		return run(d, ctx, request)
	})
}

func typedFor[Request, Answer any](run func(*Desk, context.Context, Caller, Request) (Answer, error)) handler {
	return func(ctx context.Context, d *Desk, caller Caller, body json.RawMessage) (json.RawMessage, error) {
		request, err := readRequest[Request](body)
		if err != nil {
			return nil, err
		}
		answer, err := run(d, ctx, caller, request)
		if err != nil {
			return nil, err
		}
		encoded, err := json.Marshal(answer)
		if len(encoded) > wire.MaxControlFrame-1<<10 {
			return nil, model.Errorf(model.CodeLimit, "the answer has %d bytes; the limit is %d", len(encoded), wire.MaxControlFrame)
		}
		return encoded, err
	}
}

func readRequest[Request any](body json.RawMessage) (request Request, err error) {
	if err := json.Unmarshal(body, &request); err != nil {
		return request, model.Errorf(model.CodeInvalid, "the request cannot be read: %v", err)
	}
	return request, nil
}

// records is typed for a method whose request and answer are records.
func records[Request, Answer any](run func(*Desk, context.Context, Request) (Answer, error)) handler {
	return func(ctx context.Context, d *Desk, _ Caller, body json.RawMessage) (json.RawMessage, error) {
		request, err := readRecord[Request](body)
		if err != nil {
			return nil, err
		}
		answer, err := run(d, ctx, request)
		if err != nil {
			return nil, err
		}
		var e wire.Encoder
		wire.EncodeRecord(&e, &answer)
		return e.Bytes(), nil
	}
}

func readRecord[Request any](body json.RawMessage) (Request, error) {
	request, err := wire.RecordOfBody[Request](body)
	if err != nil {
		return request, model.Errorf(model.CodeInvalid, "the request cannot be read: %v", err)
	}
	return request, nil
}
