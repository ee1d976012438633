package demo

import (
	"slices"

	"github.com/ramify-mq/ramify/client"
)

// draw prints a hop and all below it that has consumers. Branch is the drawing before its name, and trunk that before its children.
func (d *demo) draw(hop client.Hop, branch, trunk string) {
	role := hop.Role
	if role == "client" {
		role = "app"
	}
	d.say("%-26s %s", branch+hop.Name, role)
	children := slices.DeleteFunc(slices.Clone(hop.Children), func(child client.Hop) bool { return len(child.Groups) == 0 })
	for i, child := range children {
		if i < len(children)-1 {
			d.draw(child, trunk+"├─ ", trunk+"│  ")
		} else {
			d.draw(child, trunk+"└─ ", trunk+"   ")
		}
	}
}

// linkTo returns the counts of the link down to a hop, which are 0 if the tree has no such hop.
func linkTo(tree client.Hop, name string) client.Link {
	if tree.Name == name && tree.Link != nil {
		return *tree.Link
	}
	for _, child := range tree.Children {
		if link := linkTo(child, name); link.Transport != "" {
			return link
		}
	}
	return client.Link{}
}
