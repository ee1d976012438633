package domainfile

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// maxMergeDepth bounds a chain of mappings that each merge the next with "<<". It also ends one that merges itself.
const maxMergeDepth = 16

// tree walks a parsed document, and follows its aliases and merges. An alias lets a small file stand for a huge one,
// so every visit to a node is counted against the size that a file may have.
type tree struct{ visitedBytes int }

// pair is a key of a mapping with its value.
type pair struct {
	key   string
	line  int
	value *yaml.Node
}

// visit returns a node, or the one that it is an alias of.
func (t *tree) visit(node *yaml.Node) (*yaml.Node, error) {
	line := node.Line
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	t.visitedBytes += len(node.Value) + 1
	if t.visitedBytes > maxFileBytes {
		return nil, errorAt(line, "with its aliases written out, the file would be larger than the limit of %d MiB", maxFileBytes>>20)
	}
	return node, nil
}

// text returns a scalar as it is written, so that a name such as 1e3 is not taken for a number. what is the scalar's purpose.
func (t *tree) text(node *yaml.Node, what string) (string, error) {
	scalar, err := t.visit(node)
	switch {
	case err != nil:
		return "", err
	case scalar.Kind != yaml.ScalarNode:
		return "", errorAt(node.Line, "%s must be a single value, not %s", what, describe(scalar))
	}
	return scalar.Value, nil
}

// pairs returns a mapping's own pairs, and then those that it merges and does not override. want says what belongs there.
func (t *tree) pairs(node *yaml.Node, want string, depth int) ([]pair, error) {
	mapping, err := t.visit(node)
	switch {
	case err != nil:
		return nil, err
	case mapping.Kind != yaml.MappingNode:
		return nil, errorAt(node.Line, "expected %s, and found %s", want, describe(mapping))
	case depth > maxMergeDepth:
		return nil, errorAt(node.Line, "merges with << are nested more than %d deep, or one merges itself", maxMergeDepth)
	}
	var pairs []pair
	var merged []*yaml.Node
	lineOf := map[string]int{}
	for i := 0; i < len(mapping.Content); i += 2 {
		keyNode, valueNode := mapping.Content[i], mapping.Content[i+1]
		key, err := t.text(keyNode, "a key")
		if err != nil {
			return nil, err
		}
		if first, isRepeated := lineOf[key]; isRepeated {
			return nil, errorAt(keyNode.Line, "%.140q is given twice, here and on line %d", key, first)
		}
		lineOf[key] = keyNode.Line
		switch {
		case keyNode.ShortTag() != "!!merge":
			pairs = append(pairs, pair{key, keyNode.Line, valueNode})
		case valueNode.Kind == yaml.SequenceNode:
			merged = valueNode.Content
		default:
			merged = []*yaml.Node{valueNode}
		}
	}
	for _, source := range merged {
		inherited, err := t.pairs(source, want, depth+1)
		if err != nil {
			return nil, err
		}
		for _, p := range inherited {
			// Each level that a pair passes through is work too.
			t.visitedBytes++
			if _, isOverridden := lineOf[p.key]; !isOverridden {
				lineOf[p.key] = p.line
				pairs = append(pairs, p)
			}
		}
	}
	return pairs, nil
}

// describe names a node that is not what was expected.
func describe(node *yaml.Node) string {
	switch {
	case node.Kind == yaml.MappingNode:
		return "a mapping"
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case node.Value == "":
		return "nothing"
	}
	return fmt.Sprintf("%.40q", node.Value)
}
