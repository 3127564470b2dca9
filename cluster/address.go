package cluster

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// complete fills in what address leaves out: loopback for the host, and the
// given port.
func complete(address string, port uint16) string {
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		host, service = strings.Trim(address, "[]"), strconv.Itoa(int(port))
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), service)
}

// resolve returns the addresses that host:port stands for, IPv4 first.
// memberlist is given only these, since for a name it would query DNS itself.
func resolve(ctx context.Context, address string) ([]netip.AddrPort, error) {
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(service, 10, 16)
	if err != nil {
		return nil, fmt.Errorf("address %q has an invalid port", address)
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	addresses := make([]netip.AddrPort, len(ips))
	for i, ip := range ips {
		addresses[i] = netip.AddrPortFrom(ip.Unmap(), uint16(port))
	}
	slices.SortFunc(addresses, netip.AddrPort.Compare)
	return addresses, nil
}

func gossipAddresses(ctx context.Context, options Options) (bind, advertised netip.AddrPort, err error) {
	found, err := resolve(ctx, complete(options.Gossip, 0))
	if err != nil {
		return bind, advertised, fmt.Errorf("could not resolve the gossip address: %w", err)
	}
	bind = found[0]
	if options.AdvertiseGossip != "" {
		if found, err = resolve(ctx, complete(options.AdvertiseGossip, bind.Port())); err != nil {
			return bind, advertised, fmt.Errorf("could not resolve the advertised gossip address: %w", err)
		}
	}
	if advertised = found[0]; advertised.Addr().IsUnspecified() {
		err = fmt.Errorf("other peers cannot reach this one at %s: set cluster.advertise_gossip to its host name or address", advertised)
	}
	return bind, advertised, err
}

// flightAddress returns where the others reach the Flight listener.
func flightAddress(advertised string, listening netip.AddrPort, gossipHost netip.Addr) string {
	switch {
	case advertised != "":
		return complete(advertised, listening.Port())
	case listening.Addr().Unmap().IsUnspecified():
		return netip.AddrPortFrom(gossipHost, listening.Port()).String()
	}
	return netip.AddrPortFrom(listening.Addr().Unmap(), listening.Port()).String()
}
