//! Which address a client is at, and which addresses count as one.

use std::{
    fmt,
    net::{IpAddr, Ipv6Addr, SocketAddr},
    str::FromStr,
};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

/// A network in CIDR notation, or a single address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Network(pub IpNet);

impl FromStr for Network {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text.parse().or_else(|_| text.parse::<IpAddr>().map(|address| address.to_canonical().into()));
        parsed.map(Self).map_err(|_| format!("{text:?} is not an address or a CIDR network"))
    }
}

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Network> for String {
    fn from(network: Network) -> Self {
        network.0.to_string()
    }
}

pub fn within(networks: &[Network], address: IpAddr) -> bool {
    networks.iter().any(|network| network.0.contains(&address.to_canonical()))
}

/// What the limits count by: an IPv4 address, or the /64 that one IPv6 subscriber has.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site(pub [u8; 16]);

impl From<IpAddr> for Site {
    fn from(address: IpAddr) -> Self {
        Self(match address.to_canonical() {
            IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
            IpAddr::V6(address) => (address.to_bits() >> 64 << 64).to_be_bytes(),
        })
    }
}

impl fmt::Debug for Site {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        Ipv6Addr::from(self.0).to_canonical().fmt(formatter)
    }
}

/// The header in which trusted proxies name the client. Only one is read: a proxy that sets one
/// passes the other on from the client untouched.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ForwardedHeader {
    #[default]
    XForwardedFor,
    XRealIp,
}

impl ForwardedHeader {
    pub fn name(self) -> &'static str {
        match self {
            Self::XForwardedFor => "x-forwarded-for",
            Self::XRealIp => "x-real-ip",
        }
    }
}

/// The nearest hop that is not a trusted proxy. Hops further left are the client's own claims.
pub fn client_address<'a>(
    peer: IpAddr,
    header: impl DoubleEndedIterator<Item = &'a str>,
    trusted: &[Network],
) -> IpAddr {
    let mut address = peer;
    for hop in header.flat_map(|line| line.split(',')).map(str::trim).rev() {
        let parsed = hop.parse().or_else(|_| hop.parse::<SocketAddr>().map(|socket| socket.ip()));
        match parsed {
            Ok(hop) if within(trusted, address) => address = hop,
            _ => break,
        }
    }
    address.to_canonical()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_trusted_proxies_are_believed() {
        let trusted = ["10.0.0.0/8".parse().unwrap()];
        for (peer, lines, client) in [
            ("10.0.0.1", &["1.1.1.1"][..], "1.1.1.1"),
            ("::ffff:10.0.0.1", &["6.6.6.6, 1.1.1.1"], "1.1.1.1"),
            ("10.0.0.1", &["6.6.6.6", "1.1.1.1:443 , 10.0.0.2"], "1.1.1.1"),
            ("10.0.0.1", &["[2001:db8::1]:80"], "2001:db8::1"),
            ("10.0.0.1", &["6.6.6.6, junk"], "10.0.0.1"),
            ("10.0.0.1", &[], "10.0.0.1"),
            ("2.2.2.2", &["1.1.1.1"], "2.2.2.2"),
        ] {
            let found = client_address(peer.parse().unwrap(), lines.iter().copied(), &trusted);
            assert_eq!(found.to_string(), client, "{peer} {lines:?}");
        }
    }

    #[test]
    fn ipv6_counts_by_64_and_mapped_ipv4_as_ipv4() {
        let site = |address: &str| Site::from(address.parse::<IpAddr>().unwrap());
        assert_eq!(site("2001:db8::1"), site("2001:db8::ffff:0:0:2"));
        assert_ne!(site("2001:db8::1"), site("2001:db8:0:1::1"));
        assert_eq!(site("::ffff:1.2.3.4"), site("1.2.3.4"));
        assert_ne!(site("::ffff:1.2.3.4"), site("::ffff:1.2.3.5"));
    }
}
