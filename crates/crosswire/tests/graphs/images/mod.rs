//! Images, draws, and applications that bring their own devices.
