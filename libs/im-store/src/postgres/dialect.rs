//! Turning a statement for one key into one for arrays of keys, and values into wire form.

use std::error::Error;

use bytes::{BufMut, Bytes, BytesMut};
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::sql::{Call, Shape, Value};

/// The text and the parameter types for a call that has at least one key.
pub(super) fn translate(call: &Call) -> (&'static str, Vec<Type>) {
    let statement = call.statement;
    let types = call.key(0).iter().map(|value| match (value, statement.shape) {
        (Value::Int(_), Shape::Each) => Type::INT8,
        (Value::Text(_), Shape::Each) => Type::TEXT,
        (Value::Blob(_), Shape::Each) => Type::BYTEA,
        (Value::Id(_), Shape::Each) => Type::UUID,
        (Value::Int(_), _) => Type::INT8_ARRAY,
        (Value::Text(_), _) => Type::TEXT_ARRAY,
        (Value::Blob(_), _) => Type::BYTEA_ARRAY,
        (Value::Id(_), _) => Type::UUID_ARRAY,
    });
    (statement.for_postgres.get_or_init(|| for_arrays(statement.text, statement.shape, call.width)), types.collect())
}

fn for_arrays(text: &str, shape: Shape, width: usize) -> String {
    let list = |prefix: &str| (1..=width).map(|number| format!("{prefix}{number}")).collect::<Vec<_>>().join(", ");
    let (keys, body) =
        (format!("unnest({}) WITH ORDINALITY AS keys ({}, place)", list("$"), list("p")), text.replace('$', "keys.p"));
    match shape {
        Shape::Each => text.to_owned(),
        // OFFSET keeps the subquery from being flattened into a join: it runs once for each key.
        Shape::Select => format!("SELECT keys.place, found.* FROM {keys}, LATERAL ({body} OFFSET 0) AS found"),
        Shape::Insert => {
            let (insert, rest) = body.split_once("VALUES (").expect("an Insert has VALUES");
            let (values, conflict) = rest.split_once(')').expect("an Insert has VALUES");
            format!("{insert}SELECT {values} FROM {keys}{conflict}")
        }
    }
}

impl ToSql for Value {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        match self {
            Self::Int(number) => out.put_i64(*number),
            Self::Text(text) => out.put_slice(text.as_bytes()),
            Self::Blob(bytes) => out.put_slice(bytes),
            Self::Id(id) => out.put_slice(id),
        }
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl<'a> FromSql<'a> for Value {
    fn from_sql(kind: &Type, raw: &'a [u8]) -> Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(match *kind {
            Type::INT8 => Self::Int(i64::from_sql(kind, raw)?),
            Type::INT4 => Self::Int(i32::from_sql(kind, raw)?.into()),
            Type::TEXT => Self::Text(String::from_sql(kind, raw)?),
            _ => Self::Blob(Bytes::copy_from_slice(raw)),
        })
    }

    fn accepts(kind: &Type) -> bool {
        [Type::INT8, Type::INT4, Type::TEXT, Type::BYTEA, Type::UUID].contains(kind)
    }
}
