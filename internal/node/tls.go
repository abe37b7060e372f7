package node

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/spf13/pflag"
)

// tlsFiles are the PEM files of one kind of connection. Any may be empty.
type tlsFiles struct{ Cert, Key, CA string }

func (f *tlsFiles) settings(s *pflag.FlagSet, prefix, what string) {
	s.StringVar(&f.Cert, prefix+"tls-cert", "", "certificate `file` for "+what)
	s.StringVar(&f.Key, prefix+"tls-key", "", "its key `file`")
	s.StringVar(&f.CA, prefix+"tls-ca", "", "`file` of the authorities to trust there")
}

// load returns nil if no file is set. Prefix is that of the settings, for errors.
func (f tlsFiles) load(prefix string) (*tls.Config, error) {
	if f == (tlsFiles{}) {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.Cert != "" || f.Key != "" {
		pair, err := tls.LoadX509KeyPair(f.Cert, f.Key)
		if err != nil {
			return nil, fmt.Errorf("%stls-cert and %[1]stls-key: %w", prefix, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if f.CA != "" {
		pem, err := os.ReadFile(f.CA)
		if err != nil {
			return nil, fmt.Errorf("%stls-ca: %w", prefix, err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%stls-ca: %s holds no certificate", prefix, f.CA)
		}
	}
	return config, nil
}

// mutual is [tlsFiles.load] for peers, of which each shows its certificate to the other.
func (f tlsFiles) mutual(prefix string) (*tls.Config, error) {
	config, err := f.load(prefix)
	switch {
	case config == nil:
		return nil, err
	case config.Certificates == nil || config.RootCAs == nil:
		return nil, fmt.Errorf("%stls-cert, %[1]stls-key and %[1]stls-ca go together", prefix)
	}
	config.ClientCAs, config.ClientAuth = config.RootCAs, tls.RequireAndVerifyClientCert
	return config, nil
}

// certificate is a listener's, which a reload can renew.
type certificate struct {
	atomic.Pointer[tls.Certificate]
}

// certificate returns nil if no file is set.
func (f tlsFiles) certificate(prefix string) (*certificate, error) {
	if f != (tlsFiles{}) && (f.Cert == "" || f.Key == "") {
		return nil, fmt.Errorf("TLS needs both %stls-cert and %[1]stls-key", prefix)
	}
	config, err := f.load(prefix)
	if config == nil {
		return nil, err
	}
	c := &certificate{}
	c.Store(&config.Certificates[0])
	return c, nil
}

func (c *certificate) serverConfig() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.Load(), nil }}
}

// renew reports false if TLS was turned on or off, which needs a restart.
func (c *certificate) renew(next *certificate) bool {
	if c != nil && next != nil {
		c.Store(next.Load())
	}
	return (c == nil) == (next == nil)
}
