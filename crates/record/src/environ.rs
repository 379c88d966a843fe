//! Changes this process's environment while native threads may be reading it.
//!
//! `setenv` frees the list that such a thread is walking, and `unsetenv` shifts it. Here the new list is a copy that
//! takes the old one's place in one store, and no list is ever freed.

use std::ffi::{CStr, CString, OsString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

unsafe extern "C" {
    static environ: AtomicPtr<*const c_char>;
}

/// Sets each variable, or removes it if it has no value.
///
/// # Safety
/// No other thread may change the environment meanwhile.
pub unsafe fn change(variables: impl IntoIterator<Item = (OsString, Option<OsString>)>) {
    // SAFETY: `environ` is null or a list of strings that ends in null, and the caller vouches that it holds still.
    unsafe {
        let old = environ.load(SeqCst);
        let entries = (0..)
            .map_while(|index| (!old.is_null()).then(|| *old.add(index)).filter(|entry| !entry.is_null()));
        let mut list: Vec<*const c_char> = entries.collect();
        for (name, value) in variables {
            let prefix = [name.as_bytes(), b"="].concat();
            list.retain(|&entry| !CStr::from_ptr(entry).to_bytes().starts_with(&prefix));
            let entry = value.and_then(|value| CString::new([&prefix, value.as_bytes()].concat()).ok());
            list.extend(entry.map(|entry| entry.into_raw().cast_const()));
        }
        list.push(std::ptr::null());
        environ.store(list.leak().as_mut_ptr(), SeqCst);
    }
}
