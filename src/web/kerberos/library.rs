//! The system's MIT Kerberos, loaded when it is first needed. All of the project's `unsafe` is here.
//!
//! GSSAPI makes the token. The tickets come from the `krb5_` calls beneath it, since GSSAPI takes a KDC's address
//! only from a file named in the environment, which a process with threads cannot safely change.
//!
//! Every `unsafe` block rests on the same three facts. The declarations match `krb5.h`, `profile.h` and
//! `gssapi_ext.h`, whose ABI the library's major version fixes. Each pointer that is passed is a live `CString` or
//! local, or came from the library and is freed once, after its last use. A `Session` cannot leave its thread.

use std::ffi::{CStr, CString, c_char, c_long, c_void};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use super::error::{GssError, not_loaded};

const NAME: &str =
    if cfg!(target_os = "macos") { "/opt/homebrew/opt/krb5/lib/libgssapi_krb5.dylib" } else { "libgssapi_krb5.so.2" };

const SPNEGO: &[u8] = b"\x2b\x06\x01\x05\x05\x02";
const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";
const INITIATE: i32 = 1;
/// The lower half of a GSSAPI status holds only remarks.
const FIRST_GSS_ERROR: u32 = 1 << 16;

type Handle = *mut c_void;
type Out = *mut Handle;
type Str = *const c_char;

/// `krb5_creds`: the fields that we use, and more than enough room for the others.
#[repr(C)]
struct Creds(i32, Handle, Handle, [usize; 32]);
/// `gss_buffer_desc` and `gss_OID_set_desc`: a count, and where the items are.
#[repr(C)]
struct Slice<T>(usize, *const T);
/// `gss_OID_desc` and `gss_key_value_set_desc`: the same with a count of 32 bits.
#[repr(C)]
struct Short<T>(u32, *const T);

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        struct Library {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            /// It lives in a static, so the functions are never unloaded.
            _loaded: libloading::Library,
        }

        fn load() -> Result<Library, libloading::Error> {
            unsafe {
                let loaded = libloading::Library::new(NAME)?;
                Ok(Library { $($name: *loaded.get(stringify!($name))?,)* _loaded: loaded })
            }
        }
    };
}

functions! {
    profile_init_path(Str, Out) -> c_long;
    profile_release(Handle);
    krb5_init_context_profile(Handle, i32, Out) -> i32;
    krb5_free_context(Handle);
    krb5_get_error_message(Handle, i32) -> Str;
    krb5_free_error_message(Handle, Str);
    krb5_cc_default_name(Handle) -> Str;
    krb5_cc_resolve(Handle, Str, Out) -> i32;
    krb5_cc_get_principal(Handle, Handle, Out) -> i32;
    krb5_cc_initialize(Handle, Handle, Handle) -> i32;
    krb5_cc_store_cred(Handle, Handle, *mut Creds) -> i32;
    krb5_cc_close(Handle, Handle) -> i32;
    krb5_cc_destroy(Handle, Handle) -> i32;
    krb5_kt_resolve(Handle, Str, Out) -> i32;
    krb5_kt_close(Handle, Handle) -> i32;
    krb5_parse_name(Handle, Str, Out) -> i32;
    krb5_unparse_name(Handle, Handle, *mut Str) -> i32;
    krb5_free_unparsed_name(Handle, Str);
    krb5_free_principal(Handle, Handle);
    krb5_get_host_realm(Handle, Str, *mut *const Str) -> i32;
    krb5_free_host_realm(Handle, *const Str) -> i32;
    krb5_get_init_creds_keytab(Handle, *mut Creds, Handle, Handle, i32, Str, Handle) -> i32;
    krb5_get_credentials(Handle, i32, Handle, *mut Creds, *mut *mut Creds) -> i32;
    krb5_free_cred_contents(Handle, *mut Creds);
    krb5_free_creds(Handle, *mut Creds);
    gss_import_name(*mut u32, *const Slice<u8>, *const Short<u8>, Out) -> u32;
    gss_acquire_cred_from(*mut u32, Handle, u32, *const Slice<Short<u8>>, i32, *const Short<[Str; 2]>, Out, Out, *mut u32) -> u32;
    gss_set_neg_mechs(*mut u32, Handle, *const Slice<Short<u8>>) -> u32;
    gss_init_sec_context(*mut u32, Handle, Out, Handle, *const Short<u8>, u32, u32, Handle, Handle, Out, *mut Slice<u8>, *mut u32, *mut u32) -> u32;
    gss_display_status(*mut u32, u32, i32, Handle, *mut u32, *mut Slice<u8>) -> u32;
    gss_release_buffer(*mut u32, *mut Slice<u8>) -> u32;
    gss_release_name(*mut u32, Out) -> u32;
    gss_release_cred(*mut u32, Out) -> u32;
    gss_delete_sec_context(*mut u32, Out, Handle) -> u32;
}

/// A context, with one ticket cache open.
pub struct Session {
    library: &'static Library,
    context: Handle,
    cache: Handle,
    cache_name: CString,
}

impl Session {
    /// `configs` are paths with colons between them. Without a `cache` it opens the one that `kinit` would use.
    pub fn open(configs: &str, cache: Option<&str>) -> Result<Self, String> {
        static LIBRARY: LazyLock<Result<Library, String>> = LazyLock::new(|| load().map_err(not_loaded));
        Self::open_with(LIBRARY.as_ref()?, configs, cache).map_err(|error| error.in_general())
    }

    fn open_with(library: &'static Library, configs: &str, cache: Option<&str>) -> Result<Self, GssError> {
        let mut session = Self { library, context: null_mut(), cache: null_mut(), cache_name: CString::default() };
        let mut profile = null_mut();
        unsafe {
            session.check((library.profile_init_path)(c(configs).as_ptr(), &mut profile) as i32)?;
            let code = (library.krb5_init_context_profile)(profile, 0, &mut session.context);
            (library.profile_release)(profile);
            session.check(code)?;
            session.cache_name = cache.map_or_else(|| c(&text((library.krb5_cc_default_name)(session.context))), c);
            let code = (library.krb5_cc_resolve)(session.context, session.cache_name.as_ptr(), &mut session.cache);
            session.check(code)?;
        }
        Ok(session)
    }

    /// Whose tickets the cache holds.
    pub fn owner(&self) -> Result<String, GssError> {
        let (owner, mut name) = (self.principal(None)?, null());
        unsafe {
            self.check((self.library.krb5_unparse_name)(self.context, owner.1, &mut name))?;
            let owner = text(name);
            (self.library.krb5_free_unparsed_name)(self.context, name);
            Ok(owner)
        }
    }

    /// What `[domain_realm]` says of the host; empty if nothing.
    pub fn realm_of(&self, host: &str) -> Result<String, GssError> {
        let mut realms = null();
        unsafe {
            self.check((self.library.krb5_get_host_realm)(self.context, c(host).as_ptr(), &mut realms))?;
            let realm = text(*realms);
            (self.library.krb5_free_host_realm)(self.context, realms);
            Ok(realm)
        }
    }

    /// Replaces all in the cache by a new ticket-granting ticket.
    pub fn log_in(&self, keytab: &str, client: &str) -> Result<(), GssError> {
        let (Self { library, context, cache, .. }, client) = (self, self.principal(Some(client))?);
        let (mut keys, mut ticket) = (null_mut(), Creds(0, null_mut(), null_mut(), [0; 32]));
        unsafe {
            self.check((library.krb5_kt_resolve)(*context, c(keytab).as_ptr(), &mut keys))?;
            let outcome = self
                .check((library.krb5_get_init_creds_keytab)(
                    *context,
                    &mut ticket,
                    client.1,
                    keys,
                    0,
                    null(),
                    null_mut(),
                ))
                .and_then(|()| self.check((library.krb5_cc_initialize)(*context, *cache, ticket.1)))
                .and_then(|()| self.check((library.krb5_cc_store_cred)(*context, *cache, &mut ticket)));
            (library.krb5_free_cred_contents)(*context, &mut ticket);
            (library.krb5_kt_close)(*context, keys);
            outcome
        }
    }

    /// A SPNEGO token for one request to `service`. It delegates nothing.
    pub fn token(&self, service: &str) -> Result<Vec<u8>, GssError> {
        let (library, client, server) = (self.library, self.principal(None)?, self.principal(Some(service))?);
        let (mut wanted, mut ticket) = (Creds(0, client.1, server.1, [0; 32]), null_mut());
        let oid = |bytes: &[u8]| Short(bytes.len() as u32, bytes.as_ptr());
        let (spnego, kerberos, store) = (oid(SPNEGO), oid(KERBEROS), [c"ccache".as_ptr(), self.cache_name.as_ptr()]);
        let ([mut name, mut login, mut exchange], none) = ([null_mut(); 3], null_mut::<c_void>());
        let (mut minor, mut token) = (0, Slice(0, null()));
        unsafe {
            // This leaves the ticket in the cache, where GSSAPI finds it and so asks no KDC.
            self.check((library.krb5_get_credentials)(self.context, 0, self.cache, &mut wanted, &mut ticket))?;
            (library.krb5_free_creds)(self.context, ticket);
            let succeeds = |major: u32| major < FIRST_GSS_ERROR;
            let (spelled, mechanisms) = (Slice(service.len(), service.as_ptr()), Slice(1, &spnego));
            let is_made = succeeds((library.gss_import_name)(&mut minor, &spelled, &oid(PRINCIPAL_NAME), &mut name))
                && succeeds((library.gss_acquire_cred_from)(
                    &mut minor,
                    none,
                    0,
                    &mechanisms,
                    INITIATE,
                    &Short(1, &store),
                    &mut login,
                    null_mut(),
                    null_mut(),
                ))
                && succeeds((library.gss_set_neg_mechs)(&mut minor, login, &Slice(1, &kerberos)))
                && succeeds((library.gss_init_sec_context)(
                    &mut minor,
                    login,
                    &mut exchange,
                    name,
                    &spnego,
                    0,
                    0,
                    none,
                    none,
                    null_mut(),
                    &mut token,
                    null_mut(),
                    null_mut(),
                ));
            let code = minor;
            if !is_made {
                const OF_MECHANISM: i32 = 2;
                (library.gss_release_buffer)(&mut minor, &mut token);
                (library.gss_display_status)(&mut minor, code, OF_MECHANISM, none, &mut 0, &mut token);
            }
            let bytes =
                if token.1.is_null() { Vec::new() } else { std::slice::from_raw_parts(token.1, token.0).to_vec() };
            (library.gss_release_buffer)(&mut minor, &mut token);
            (library.gss_delete_sec_context)(&mut minor, &mut exchange, none);
            (library.gss_release_cred)(&mut minor, &mut login);
            (library.gss_release_name)(&mut minor, &mut name);
            if !is_made {
                return Err(GssError { code: code.cast_signed(), said: String::from_utf8_lossy(&bytes).into() });
            }
            Ok(bytes)
        }
    }

    pub fn destroy_cache(mut self) {
        unsafe { (self.library.krb5_cc_destroy)(self.context, std::mem::replace(&mut self.cache, null_mut())) };
    }

    /// The one of this name, or else the cache's owner.
    fn principal(&self, name: Option<&str>) -> Result<Principal<'_>, GssError> {
        let mut handle = null_mut();
        self.check(match name {
            Some(name) => unsafe { (self.library.krb5_parse_name)(self.context, c(name).as_ptr(), &mut handle) },
            None => unsafe { (self.library.krb5_cc_get_principal)(self.context, self.cache, &mut handle) },
        })?;
        Ok(Principal(self, handle))
    }

    /// The library explains a code even without a context.
    fn check(&self, code: i32) -> Result<(), GssError> {
        if code == 0 {
            return Ok(());
        }
        unsafe {
            let message = (self.library.krb5_get_error_message)(self.context, code);
            let error = GssError { code, said: text(message) };
            (self.library.krb5_free_error_message)(self.context, message);
            Err(error)
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if !self.cache.is_null() {
            unsafe { (self.library.krb5_cc_close)(self.context, self.cache) };
        }
        // It takes a null pointer too.
        unsafe { (self.library.krb5_free_context)(self.context) };
    }
}

struct Principal<'s>(&'s Session, Handle);

impl Drop for Principal<'_> {
    fn drop(&mut self) {
        unsafe { (self.0.library.krb5_free_principal)(self.0.context, self.1) };
    }
}

/// Text with a NUL in it becomes empty, which names nothing.
fn c(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

/// `pointer` is null, or a C string.
unsafe fn text(pointer: Str) -> String {
    if pointer.is_null() { String::new() } else { unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned() }
}
