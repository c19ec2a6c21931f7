//! Prices from the Price List API, remembered for a day.
//!
//! No emulator has that API, so the tests script it from its documented format.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use jiff::{SignedDuration, Timestamp};
use lru::LruCache;
use parking_lot::Mutex;
use serde::Deserialize;

use crate::clock::{Clock, later};
use crate::recipes::{self, Reader};
use crate::value::{Value, json};

const LIFETIME: SignedDuration = SignedDuration::from_hours(24);
const CAPACITY: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
const MAX_PAGES: usize = 5;

pub struct Prices {
    clock: Clock,
    known: Mutex<LruCache<Query, (f64, Timestamp)>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Query {
    /// Where the Price List is asked.
    pub endpoint: &'static str,
    pub service: &'static str,
    pub filters: BTreeMap<&'static str, String>,
    pub unit: &'static str,
}

#[derive(Deserialize)]
struct Product {
    terms: Terms,
}

#[derive(Deserialize)]
struct Terms {
    #[serde(rename = "OnDemand", default)]
    on_demand: BTreeMap<String, PriceOffer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PriceOffer {
    price_dimensions: BTreeMap<String, Dimension>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Dimension {
    unit: String,
    price_per_unit: BTreeMap<String, String>,
}

impl Prices {
    pub fn new(clock: Clock) -> Self {
        Self { clock, known: Mutex::new(LruCache::new(CAPACITY)) }
    }

    /// US dollars for one unit, on demand. Where several products or tiers match, the dearest.
    pub(super) async fn get(&self, reader: &impl Reader, query: Query) -> Result<f64, String> {
        let now = self.clock.now();
        if let Some((price, _)) = self.known.lock().get(&query).filter(|(_, until)| now < *until) {
            return Ok(*price);
        }
        let price = query.ask(reader).await?;
        self.known.lock().put(query, (price, later(now, LIFETIME)));
        Ok(price)
    }
}

impl Query {
    async fn ask(&self, reader: &impl Reader) -> Result<f64, String> {
        let filter = |(field, value)| json!({ "Type": "TERM_MATCH", "Field": field, "Value": value });
        let filters: Vec<_> = self.filters.iter().map(filter).collect();
        let (mut dearest, mut token) = (0.0_f64, None);
        for _ in 0..MAX_PAGES {
            let params = json!({ "ServiceCode": self.service, "Filters": filters, "NextToken": token });
            let page = recipes::ask(reader, "pricing:GetProducts", self.endpoint, params).await;
            let page = page.map_err(|error| format!("the Price List failed: {}", error.code()))?;
            for product in page.get("PriceList").and_then(Value::as_array).into_iter().flatten() {
                dearest = dearest.max(self.price_in(product).ok_or("the Price List's answer cannot be read")?);
            }
            token = page.get("NextToken").filter(|token| *token != "").cloned();
            // The list has products at no price, which stand for charges made elsewhere.
            if token.is_none() {
                return if dearest > 0.0 { Ok(dearest) } else { Err("the Price List has no price for it".into()) };
            }
        }
        Err("too many products match".into())
    }

    /// A product is JSON inside a string.
    fn price_in(&self, product: &Value) -> Option<f64> {
        let product: Product = serde_json::from_str(product.as_str()?).ok()?;
        let dimensions = product.terms.on_demand.values().flat_map(|offer| offer.price_dimensions.values());
        dimensions.filter(|it| it.unit.eq_ignore_ascii_case(self.unit)).try_fold(0.0_f64, |dearest, it| {
            Some(dearest.max(it.price_per_unit.get("USD")?.parse().ok().filter(|price: &f64| price.is_finite())?))
        })
    }
}
