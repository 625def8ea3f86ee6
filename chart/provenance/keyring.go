package provenance

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// Keyring is a set of OpenPGP keys. It is safe for concurrent use.
type Keyring struct {
	entities openpgp.EntityList
	data     []byte // to unlock a private key in a copy of its own
}

// LoadKeyring reads a keyring from a file; see [ParseKeyring].
func LoadKeyring(path string) (*Keyring, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("keyring: %w", err)
	}
	k, err := ParseKeyring(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return k, nil
}

// ParseKeyring reads what "gpg --export" or "gpg --export-secret-keys" writes,
// with or without --armor.
func ParseKeyring(data []byte) (*Keyring, error) {
	if len(data) >= 12 && string(data[8:12]) == "KBXf" {
		return nil, errors.New(`this is a GnuPG keybox; write a keyring with "gpg --export"`)
	}
	read, parts := openpgp.ReadKeyRing, [][]byte{data}
	// A binary packet starts with its high bit set, as a byte order mark does.
	if text := bytes.TrimPrefix(data, []byte("\ufeff")); len(text) > 0 && text[0] < 0x80 {
		read, parts = readArmored, bytes.Split(text, []byte(armorStart))[1:]
	}
	k := &Keyring{data: bytes.Clone(data)}
	for _, part := range parts {
		entities, err := read(bytes.NewReader(part))
		if err != nil {
			return nil, fmt.Errorf("not an OpenPGP keyring: %w", err)
		}
		k.entities = append(k.entities, entities...)
	}
	if len(k.entities) == 0 {
		return nil, errors.New("the keyring holds no OpenPGP key")
	}
	return k, nil
}

const armorStart = "-----BEGIN PGP "

func readArmored(r io.Reader) (openpgp.EntityList, error) {
	return openpgp.ReadArmoredKeyRing(io.MultiReader(strings.NewReader(armorStart), r))
}

// Signer signs charts with one key. It is safe for concurrent use.
type Signer struct {
	key *packet.PrivateKey
}

// ErrPassphrase means that a key is locked, and no passphrase or a wrong one
// was given.
var ErrPassphrase = errors.New("the key's passphrase is missing or wrong")

// Signer returns the one key that name stands for: a fingerprint or key ID, a
// user ID, or a part of a user ID such as the address. The empty name suits a
// keyring of one key. passphrase is called only if the key is locked, and may
// be nil.
func (k *Keyring) Signer(name string, passphrase func() ([]byte, error)) (*Signer, error) {
	if k == nil {
		return nil, errors.New("no keyring")
	}
	own, err := ParseKeyring(k.data)
	if err != nil {
		return nil, err
	}
	entity, err := own.find(name)
	if err != nil {
		return nil, err
	}
	key, ok := entity.SigningKey(time.Now())
	if !ok {
		return nil, fmt.Errorf("the key of %s has expired, is revoked, or may not sign", userIDs(entity))
	}
	if key.PrivateKey == nil || key.PrivateKey.Dummy() {
		return nil, fmt.Errorf(`the keyring has no private key for %s; write one with "gpg --export-secret-keys"`, userIDs(entity))
	}
	if key.PrivateKey.Encrypted {
		if passphrase == nil {
			return nil, ErrPassphrase
		}
		secret, err := passphrase()
		if err != nil {
			return nil, err
		}
		if key.PrivateKey.Decrypt(secret) != nil {
			return nil, ErrPassphrase
		}
	}
	return &Signer{key: key.PrivateKey}, nil
}

func (k *Keyring) find(name string) (*openpgp.Entity, error) {
	id := strings.TrimPrefix(strings.ToUpper(strings.ReplaceAll(name, " ", "")), "0X")
	var exact, partial []*openpgp.Entity
	for _, e := range k.entities {
		ids := userIDs(e)
		if slices.Contains(ids, name) || len(id) >= 8 && strings.HasSuffix(fingerprint(e), id) {
			exact = append(exact, e)
		} else if slices.ContainsFunc(ids, func(id string) bool { return strings.Contains(id, name) }) {
			partial = append(partial, e)
		}
	}
	if exact == nil {
		exact = partial
	}
	switch len(exact) {
	case 0:
		return nil, fmt.Errorf("no key matches %q; the keyring has %s", name, describe(k.entities))
	case 1:
		return exact[0], nil
	}
	return nil, fmt.Errorf("several keys match %q: %s", name, describe(exact))
}

func describe(entities []*openpgp.Entity) string {
	var texts []string
	for _, e := range entities {
		texts = append(texts, fmt.Sprintf("%s %q", fingerprint(e), userIDs(e)))
	}
	return strings.Join(texts, ", ")
}

func userIDs(e *openpgp.Entity) []string   { return slices.Sorted(maps.Keys(e.Identities)) }
func fingerprint(e *openpgp.Entity) string { return fmt.Sprintf("%X", e.PrimaryKey.Fingerprint) }
