/* Keys, in a keyring that ends with the process. */
// exact
#include "../prelude.h"
#include <linux/keyctl.h>

int main(void)
{
	char text[64];

	begin();
	int key = sys(add_key, "user", "golden", "secret", 6, KEY_SPEC_PROCESS_KEYRING);
	sys(request_key, "user", "missing", NULL, 0);
	sys(keyctl, KEYCTL_UPDATE, key, "other", 5);
	sys(keyctl, KEYCTL_READ, key, text, sizeof text);
	sys(keyctl, KEYCTL_SETPERM, key, 0x3f010000);
	sys(keyctl, KEYCTL_DESCRIBE, key, text, sizeof text);
	sys(keyctl, KEYCTL_SEARCH, KEY_SPEC_PROCESS_KEYRING, "user", "golden", 0);
	sys(keyctl, KEYCTL_MOVE, key, KEY_SPEC_PROCESS_KEYRING, KEY_SPEC_THREAD_KEYRING, KEYCTL_MOVE_EXCL);
	sys(keyctl, KEYCTL_SET_REQKEY_KEYRING, KEY_REQKEY_DEFL_NO_CHANGE);
	sys(keyctl, KEYCTL_REJECT, key, 5, ENOKEY, 0);
	sys(keyctl, KEYCTL_INVALIDATE, key);
	end();
}
