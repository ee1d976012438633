package topology

import (
	"fmt"
	"slices"

	"github.com/ramify-mq/ramify/internal/wire"
)

// formerNodesSearched bounds each of the two ranges of IDs in which former members are looked for.
const formerNodesSearched = 1024

// TokenNamer gives the ID of the cluster's token for a purpose.
type TokenNamer interface{ TokenID(purpose string) string }

// AdminTokenNote is the note with which a node's admin.token is listed.
func AdminTokenNote(node string) string { return "admin.token of " + node }

// AdminTokenID is the ID of a node's admin.token: the first of the node's series that is not revoked. All that the file
// has held under one ID, through restarts and changes of addresses, is thus one token to list and to revoke.
func AdminTokenID(namer TokenNamer, view *wire.View, node wire.NodeID) string {
	return unrevokedAdminTokens(namer, view, node, 1)[0]
}

func unrevokedAdminTokens(namer TokenNamer, view *wire.View, node wire.NodeID, count int) (ids []string) {
	for n := 0; len(ids) < count; n++ {
		if id := namer.TokenID(fmt.Sprint("node ", node, " admin ", n)); !view.IsRevoked(id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// AdminTokenRevocations ends the admin.token of a node that is no longer a member, whether or not it was recorded.
// The next of the series is revoked first, since a node of the first release would write that in its place.
func AdminTokenRevocations(namer TokenNamer, view *wire.View, node wire.NodeID) (commands []Command) {
	for _, id := range slices.Backward(unrevokedAdminTokens(namer, view, node, 2)) {
		commands = append(commands, Command{RevokeToken: &TokenChange{Token: wire.TokenRecord{ID: id}, Exists: true}})
	}
	return commands
}

// RevokeAdminTokensBut is for a recovery, in which all nodes but one cease to be members.
func (s *State) RevokeAdminTokensBut(namer TokenNamer, survivor wire.NodeID) {
	for _, node := range s.View.Nodes {
		if node.ID == survivor {
			continue
		}
		for _, command := range AdminTokenRevocations(namer, s.View, node.ID) {
			_ = s.revokeToken(command.RevokeToken) // A full table refuses only an ID that is not listed.
		}
	}
}

// FormerNodesWithTokens lists former members whose admin.token is still listed. It looks at the first IDs and at the latest,
// since a recovery leaves a gap of millions.
func (s *State) FormerNodesWithTokens(namer TokenNamer) (nodes []wire.NodeID) {
	last := s.View.LastNode
	for id := FirstNode; id <= last; id++ {
		if id == formerNodesSearched+1 && last > 2*formerNodesSearched {
			id = last - formerNodesSearched
		}
		if !s.View.Former(id) {
			continue
		}
		if token, listed := s.Tokens[AdminTokenID(namer, s.View, id)]; listed && !s.hasRestoredNode(id, token) {
			nodes = append(nodes, id)
		}
	}
	return nodes
}

// hasRestoredNode reports whether a member was restored from the backup of a former node. It has that node's name and a new ID,
// and the former node's token works for as long as it is a member.
func (s *State) hasRestoredNode(former wire.NodeID, token wire.TokenRecord) bool {
	return slices.ContainsFunc(s.View.Nodes, func(node wire.Node) bool {
		return node.ID >= former+recoveryLeap && token.Note == AdminTokenNote(node.Name)
	})
}
