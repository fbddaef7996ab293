//! Reading and writing files. No other module touches them.
