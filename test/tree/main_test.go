// Package tree tests what producers and consumers see of a whole tree, with all its parts in one process.
package tree

import (
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/program"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestMain(m *testing.M) {
	testcluster.WaitTogether()
	program.InProcess(m)
}

// hopNamed finds a hop of a tree.
func hopNamed(tree client.Hop, name string) (client.Hop, bool) {
	if tree.Name == name {
		return tree, true
	}
	for _, child := range tree.Children {
		if found, ok := hopNamed(child, name); ok {
			return found, true
		}
	}
	return client.Hop{}, false
}
