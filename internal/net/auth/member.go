package auth

import (
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf8"
)

const maxNameBytes = 255

// Member is the node or proxy that a certificate names.
type Member struct {
	Role Role // RoleNode or RoleProxy
	Name string
	Node uint32 // 0 for a proxy, and for a node that has yet to join
	// Founding is a node's model.Founding. The same key can found a second cluster, whose nodes have the same numbers.
	Founding uint64
}

func (m Member) check() error {
	switch {
	case m.Role != RoleNode && m.Role != RoleProxy:
		return fmt.Errorf("a certificate names a node or a proxy, not %.40q", m.Role)
	case m.Role == RoleProxy && m.Node != 0:
		return errors.New("a proxy has no node number")
	case m.Name == "" || len(m.Name) > maxNameBytes || !utf8.ValidString(m.Name):
		return fmt.Errorf("a member's name must be 1 to %d bytes of UTF-8", maxNameBytes)
	}
	return nil
}

func (m Member) subject() pkix.Name {
	subject := pkix.Name{
		CommonName:         m.Name,
		OrganizationalUnit: []string{string(m.Role)},
		SerialNumber:       strconv.FormatUint(uint64(m.Node), 10),
	}
	if m.Founding != 0 {
		subject.Organization = []string{strconv.FormatUint(m.Founding, 10)}
	}
	return subject
}

func memberNamed(subject pkix.Name) (Member, error) {
	node, err := strconv.ParseUint(subject.SerialNumber, 10, 32)
	if err != nil || len(subject.OrganizationalUnit) != 1 {
		return Member{}, errors.New("the certificate names neither a node nor a proxy")
	}
	m := Member{Role: Role(subject.OrganizationalUnit[0]), Name: subject.CommonName, Node: uint32(node)}
	if len(subject.Organization) > 0 {
		if m.Founding, err = strconv.ParseUint(subject.Organization[0], 10, 64); err != nil {
			return Member{}, errors.New("the certificate's founding is not a number")
		}
	}
	if err := m.check(); err != nil {
		return Member{}, err
	}
	return m, nil
}
