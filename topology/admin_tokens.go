package topology

import (
	"fmt"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
)

// formerNodesSearched bounds each of the two ranges of IDs in which former members are looked for.
const formerNodesSearched = 1024

// TokenNamer gives the ID of the cluster's token for a purpose.
type TokenNamer interface{ TokenID(purpose string) string }

// AdminTokenNote is the note with which a node's admin.token is listed.
func AdminTokenNote(node string) string { return "admin.token of " + node }

// AdminTokenID is the ID of a node's admin.token: the first of the node's series that is not revoked. All that the file
// has held under one ID, through restarts and changes of addresses, is thus one token to list and to revoke.
func AdminTokenID(namer TokenNamer, view *model.View, node model.NodeID) string {
	return unrevokedAdminTokens(namer, view, node, 1)[0]
}

func unrevokedAdminTokens(namer TokenNamer, view *model.View, node model.NodeID, count int) (ids []string) {
	for n := 0; len(ids) < count; n++ {
		if id := namer.TokenID(fmt.Sprint("node ", node, " admin ", n)); !view.IsRevoked(id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// AdminTokenRevocations ends the admin.token of a node that is no longer a member, whether or not it was recorded.
// The next of the series is revoked first, since a node of the first release would write that in its place.
func AdminTokenRevocations(namer TokenNamer, view *model.View, node model.NodeID) (commands []Command) {
	for _, id := range slices.Backward(unrevokedAdminTokens(namer, view, node, 2)) {
		commands = append(commands, Command{RevokeToken: &TokenChange{Token: model.TokenRecord{ID: id}, Exists: true}})
	}
	return commands
}

// RevokeAdminTokensBut is for a recovery, in which all nodes but one cease to be members.
func (s *State) RevokeAdminTokensBut(namer TokenNamer, survivor model.NodeID) {
	for _, node := range s.View.Nodes {
		if node.ID == survivor {
			continue
		}
		for _, command := range AdminTokenRevocations(namer, s.View, node.ID) {
			_ = s.revokeToken(command.RevokeToken) // A full table refuses only an ID that is not listed.
		}
		for _, id := range s.InheritedAdminTokens(namer, s.View, node) {
			_ = s.revokeToken(&TokenChange{Token: model.TokenRecord{ID: id}})
		}
	}
}

// FormerNodesWithTokens lists former members whose admin.token is still listed. It looks at the first IDs and at the latest,
// since a recovery leaves a gap of millions.
func (s *State) FormerNodesWithTokens(namer TokenNamer) (nodes []model.NodeID) {
	last := s.View.LastNode
	for id := FirstNode; id <= last; id++ {
		if id == formerNodesSearched+1 && last > 2*formerNodesSearched {
			id = last - formerNodesSearched
		}
		if !s.View.Former(id) {
			continue
		}
		if token, listed := s.Tokens[AdminTokenID(namer, s.View, id)]; listed && !isInherited(s.View, s.View.Nodes[0], token) {
			nodes = append(nodes, id)
		}
	}
	return nodes
}

// isInherited reports whether a node was restored in the place of the one that wrote a token, which then works for as long as it is a member.
// A restored node is the oldest member, has an ID from beyond the leap, and has its name in the token's note.
func isInherited(view *model.View, node model.Node, token model.TokenRecord) bool {
	return node.ID > recoveryLeap && node.ID == view.Nodes[0].ID && token.Note == AdminTokenNote(node.Name)
}

// InheritedAdminTokens lists the tokens that a member of the view took over when it was restored, and that still work.
func (s *State) InheritedAdminTokens(namer TokenNamer, view *model.View, node model.Node) (ids []string) {
	// A wiped node that has joined in its place has the same note on its own token.
	namesake, _ := s.View.NodeNamed(node.Name)
	own := AdminTokenID(namer, s.View, namesake.ID)
	for id, token := range s.Tokens {
		if id != own && isInherited(view, node, token) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}
