// Package provenance signs chart archives with OpenPGP keys, RSA or Ed25519,
// and verifies them. The provenance files are those of Helm: a clear-signed
// text that holds the chart's metadata and the archive's name and digest.
package provenance

import (
	"bytes"
	"crypto"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
)

// separator stands between the metadata and the digests.
const separator = "\n...\n"

// maxDigestsBytes limits the list of files, in which Helm writes one line.
const maxDigestsBytes = 16 << 10

type digests struct {
	Files map[string]string `json:"files"`
}

// Sign returns the provenance file for an archive. It holds the last element of
// fileName, so the archive must be published under that name.
func (s *Signer) Sign(fileName string, archive []byte) ([]byte, error) {
	if s == nil || s.key == nil || fileName == "" {
		return nil, errors.New("signing needs a key and the archive's file name")
	}
	c, err := chart.LoadArchive(bytes.NewReader(archive), chart.LoadOptions{})
	if err != nil {
		return nil, err
	}
	metadata, err := yaml.Marshal(c.Metadata())
	if err != nil {
		return nil, err
	}
	files, err := yaml.Marshal(digests{map[string]string{filepath.Base(fileName): transfer.Digest(archive)}})
	if err != nil {
		return nil, err
	}
	signed, err := s.clearSign(slices.Concat(metadata, []byte(separator), files))
	if err != nil {
		return nil, fmt.Errorf("signing %s: %w", fileName, err)
	}
	return signed, nil
}

func (s *Signer) clearSign(text []byte) ([]byte, error) {
	var first bytes.Buffer
	w, err := clearsign.Encode(&first, s.key, &packet.Config{DefaultHash: crypto.SHA512})
	if err != nil {
		return nil, err
	}
	_, err = w.Write(text)
	if err = errors.Join(err, w.Close()); err != nil {
		return nil, err
	}
	// The library leaves out the armor's optional checksum, without which GnuPG
	// misses the end of some signatures. So armor the signature again.
	start := bytes.LastIndex(first.Bytes(), []byte(armorStart))
	out := bytes.NewBuffer(bytes.Clone(first.Next(start)))
	signature, err := armor.Decode(&first)
	if err != nil {
		return nil, err
	}
	if w, err = armor.Encode(out, signature.Type, nil); err != nil {
		return nil, err
	}
	_, err = io.Copy(w, signature.Body)
	err = errors.Join(err, w.Close())
	return append(out.Bytes(), '\n'), err
}

// Verification says who signed an archive.
type Verification struct {
	// SignedBy holds the key's user IDs, and Fingerprint identifies it.
	SignedBy    []string
	Fingerprint string
	SignedAt    time.Time
	// Digest is the archive's, as "sha256:HEX".
	Digest string
}

// Reason is why an archive failed verification.
type Reason string

// The reasons of an [Error].
const (
	Unsigned     Reason = "it has no provenance file"
	Malformed    Reason = "its provenance file is malformed"
	UnknownKey   Reason = "it is signed by a key that is not in the keyring"
	UnusableKey  Reason = "the key or signature has expired or is revoked"
	BadSignature Reason = "the signature is invalid"
	OtherFile    Reason = "the signature is for another file"
	Changed      Reason = "its digest is not the one that was signed"
)

// Error is an archive that failed verification.
type Error struct {
	File   string
	Reason Reason
	Detail string
}

func (e *Error) Error() string {
	text := fmt.Sprintf("cannot verify %s: %s", e.File, e.Reason)
	if e.Detail != "" {
		text += " (" + e.Detail + ")"
	}
	return text
}

// Verify checks that a key of the keyring signed this archive under this file
// name. If not, the error is an [*Error].
func (k *Keyring) Verify(fileName string, archive, provenance []byte) (*Verification, error) {
	if k == nil {
		return nil, errors.New("no keyring")
	}
	fileName = filepath.Base(fileName)
	fail := func(reason Reason, detail string) (*Verification, error) {
		return nil, &Error{File: fileName, Reason: reason, Detail: detail}
	}
	if len(provenance) == 0 {
		return fail(Unsigned, "")
	}
	if len(provenance) > transfer.MaxSmallBytes {
		return fail(Malformed, fmt.Sprintf("it is over %d MiB", transfer.MaxSmallBytes>>20))
	}
	block, _ := clearsign.Decode(bytes.TrimPrefix(provenance, []byte("\ufeff")))
	if block == nil {
		return fail(Malformed, "not an OpenPGP signed message")
	}
	signature, signer, err := openpgp.VerifyDetachedSignature(k.entities, bytes.NewReader(block.Bytes), block.ArmoredSignature.Body, nil)
	switch {
	case errors.Is(err, pgperrors.ErrUnknownIssuer):
		return fail(UnknownKey, "")
	case errors.Is(err, pgperrors.ErrKeyExpired), errors.Is(err, pgperrors.ErrKeyRevoked), errors.Is(err, pgperrors.ErrSignatureExpired):
		return fail(UnusableKey, err.Error())
	case err != nil:
		return fail(BadSignature, err.Error())
	case slices.Contains([]crypto.Hash{crypto.MD5, crypto.SHA1, crypto.RIPEMD160}, signature.Hash):
		return fail(BadSignature, signature.Hash.String()+" is too weak")
	}
	var signed digests
	_, files, _ := bytes.Cut(block.Plaintext, []byte(separator))
	if len(files) > maxDigestsBytes {
		return fail(Malformed, fmt.Sprintf("its list of files is over %d KiB", maxDigestsBytes>>10))
	}
	if yaml.Unmarshal(files, &signed) != nil || len(signed.Files) == 0 {
		return fail(Malformed, "it lists no files")
	}
	want, listed := signed.Files[fileName]
	if !listed {
		return fail(OtherFile, fmt.Sprintf("%q", slices.Sorted(maps.Keys(signed.Files))))
	}
	if got := transfer.Digest(archive); got != want {
		return fail(Changed, fmt.Sprintf("signed %s, got %s", want, got))
	}
	return &Verification{SignedBy: userIDs(signer), Fingerprint: fingerprint(signer), SignedAt: signature.CreationTime, Digest: want}, nil
}
