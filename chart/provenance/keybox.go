package provenance

import (
	"encoding/binary"
	"errors"
)

// A keybox is a sequence of records. Each starts with its length in 4 bytes, a
// byte for its type, one for its version, and 2 for flags. The record of an
// OpenPGP key goes on with the offset and length, 4 bytes each, of the packets
// that "gpg --export" would write. Numbers are big-endian.
const (
	keyboxTypeOpenPGP   = 2
	keyboxFlagEphemeral = 2 // GnuPG itself does not list such a key
)

var errDamagedKeybox = errors.New("the GnuPG keybox is damaged or cut short")

func isKeybox(data []byte) bool { return len(data) >= 12 && string(data[8:12]) == "KBXf" }

// keyboxBlocks returns the packets of each OpenPGP key. It passes over the header,
// X.509 certificates and deleted keys.
func keyboxBlocks(data []byte) (blocks [][]byte, err error) {
	number := func(b []byte) uint64 { return uint64(binary.BigEndian.Uint32(b)) }
	for len(data) > 0 {
		if len(data) < 5 || number(data) < 5 || number(data) > uint64(len(data)) {
			return nil, errDamagedKeybox
		}
		record := data[:number(data)]
		data = data[len(record):]
		if record[4] != keyboxTypeOpenPGP {
			continue
		}
		if len(record) < 16 || number(record[8:])+number(record[12:]) > uint64(len(record)) {
			return nil, errDamagedKeybox
		}
		if binary.BigEndian.Uint16(record[6:])&keyboxFlagEphemeral == 0 {
			blocks = append(blocks, record[number(record[8:]):][:number(record[12:])])
		}
	}
	return blocks, nil
}
