package provenance

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// Keyring is a set of OpenPGP keys. It is safe for concurrent use.
type Keyring struct {
	entities openpgp.EntityList
	data     []byte // to unlock a private key in a copy of its own
}

// maxKeyringBytes is room for thousands of keys with their signatures.
const maxKeyringBytes = 64 << 20

// LoadKeyring reads a keyring from a file; see [ParseKeyring]. In place of a
// pubring.gpg that is missing or empty, it reads the pubring.kbx beside it, where
// GnuPG has kept its keys since version 2.1.
func LoadKeyring(path string) (*Keyring, error) {
	data, err := transfer.ReadFile(path, maxKeyringBytes)
	if filepath.Base(path) == "pubring.gpg" && len(data) == 0 && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		keybox := filepath.Join(filepath.Dir(path), "pubring.kbx")
		if _, statErr := os.Stat(keybox); statErr == nil {
			return LoadKeyring(keybox)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf(`keyring: %w; write one with "gpg --export"`, err)
	}
	if err != nil {
		return nil, fmt.Errorf("keyring: %w", err)
	}
	k, err := ParseKeyring(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return k, nil
}

// ParseKeyring reads a GnuPG keybox (pubring.kbx), or what "gpg --export" or "gpg
// --export-secret-keys" writes, with or without --armor, of up to 64 MiB. Keys
// that cannot be read are skipped, unless there are no others.
func ParseKeyring(data []byte) (*Keyring, error) {
	if len(data) > maxKeyringBytes {
		return nil, &remote.TooLargeError{URL: "the keyring", Limit: maxKeyringBytes}
	}
	decoded, err := io.ReadAll(transfer.Text(bytes.NewReader(data)))
	read, parts := openpgp.ReadKeyRing, slices.Values([][]byte{decoded})
	switch {
	case err != nil:
		return nil, fmt.Errorf("not an OpenPGP keyring: %w", err)
	case isKeybox(data):
		blocks, err := keyboxBlocks(data)
		if err != nil {
			return nil, err
		}
		parts = slices.Values(blocks)
	case len(decoded) > 0 && decoded[0] < 0x80: // a binary packet starts with its high bit set
		_, blocks, found := bytes.Cut(decoded, []byte(armorStart))
		if !found {
			return nil, errors.New(`not an OpenPGP keyring; write one with "gpg --export"`)
		}
		read, parts = readArmored, bytes.SplitSeq(blocks, []byte(armorStart))
	}
	k := &Keyring{data: bytes.Clone(data)}
	var unreadable error
	for part := range parts {
		entities, err := read(bytes.NewReader(part))
		k.entities, unreadable = append(k.entities, entities...), cmp.Or(unreadable, err)
	}
	switch {
	case len(k.entities) > 0:
		return k, nil
	case unreadable != nil:
		return nil, fmt.Errorf("not an OpenPGP keyring: %w", unreadable)
	}
	return nil, errors.New("the keyring holds no OpenPGP key")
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
