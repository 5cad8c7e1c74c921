//! `calculator ADDR` serves arithmetic on ADDR, and prints the address that it listens on.

use otus::{IoContext, net::TcpListener, server::Acceptor, time};
use otus_rpc::Session;
use serde::{Deserialize, Serialize};
use std::net::{SocketAddr, ToSocketAddrs};
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Duration;
use std::{env, io};

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
enum MathError {
    #[error("the result does not fit in 64 bits")]
    Overflow,
    #[error("division by zero")]
    DivisionByZero,
}

otus_rpc::service! {
    trait Calculator {
        type Error = MathError;

        1 => fn add(a: i64, b: i64) -> i64;
        2 => fn divide(dividend: f64, divisor: f64) -> f64;
        /// Adds to this connection's running total, and returns that.
        3 => fn accumulate(terms: Vec<i64>) -> i64;
        /// Returns `text` after a while, or sooner if the connection is closing.
        4 => async fn remind(text: String, after_ms: u32) -> String;
        /// The prime factors, in order.
        5 => blocking fn factorize(number: u32) -> Vec<u32>;
    }
    struct CalculatorClient;
    struct BlockingCalculatorClient;
}

struct Arithmetic;

type Total = Mutex<i64>;

impl Calculator for Arithmetic {
    type State = Total;

    fn add(&self, _: &Session<Total>, a: i64, b: i64) -> Result<i64, MathError> {
        a.checked_add(b).ok_or(MathError::Overflow)
    }

    fn divide(&self, _: &Session<Total>, dividend: f64, divisor: f64) -> Result<f64, MathError> {
        if divisor == 0.0 { Err(MathError::DivisionByZero) } else { Ok(dividend / divisor) }
    }

    fn accumulate(&self, session: &Session<Total>, terms: Vec<i64>) -> Result<i64, MathError> {
        let mut total = session.lock().expect("nothing panics under this lock");
        *total = terms.into_iter().try_fold(*total, i64::checked_add).ok_or(MathError::Overflow)?;
        Ok(*total)
    }

    async fn remind(
        &self,
        session: &Session<Total>,
        text: String,
        after_ms: u32,
    ) -> Result<String, MathError> {
        let delay = Duration::from_millis(after_ms.into());
        _ = time::timeout(&session.handle(), delay, session.closing()).await;
        Ok(text)
    }

    fn factorize(&self, _: &Session<Total>, mut number: u32) -> Result<Vec<u32>, MathError> {
        let (mut factors, mut divisor) = (Vec::new(), 2);
        while divisor <= number / divisor {
            if number.is_multiple_of(divisor) {
                factors.push(divisor);
                number /= divisor;
            } else {
                divisor += 1;
            }
        }
        factors.extend((number > 1).then_some(number));
        Ok(factors)
    }
}

pub(crate) fn serve(address: &str) -> io::Result<()> {
    let address: SocketAddr = address.to_socket_addrs()?.next().ok_or(io::ErrorKind::NotFound)?;
    let ctx = IoContext::new()?;
    let listener = TcpListener::bind(&ctx, address)?;
    println!("{}", listener.local_addr()?);
    let server = Arithmetic.into_server(&ctx);
    let serving = Acceptor::new(listener)
        .serve(move |stream, connection| server.serve(stream, connection, Total::default()));
    ctx.block_on(serving)?
}

fn main() -> ExitCode {
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    let [address] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        eprintln!("usage: calculator ADDR, such as 127.0.0.1:7000");
        return ExitCode::from(2);
    };
    serve(address).map_or_else(
        |error| {
            eprintln!("calculator: cannot serve on {address}: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
