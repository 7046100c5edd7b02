/* System V message queues, semaphores and shared memory. */
#include "../prelude.h"
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

int main(void)
{
	struct {
		long type;
		char text[16];
	} message = { 7, "hello" };
	struct msqid_ds queue;
	struct semid_ds set;
	struct shmid_ds segment;
	struct sembuf operations[] = { { 0, 1, SEM_UNDO }, { 1, -1, IPC_NOWAIT } };
	unsigned short values[2] = { 3, 4 };
	long info[32];

	begin();
	int id = sys(msgget, 0x1234, IPC_CREAT | IPC_EXCL | 0640);
	sys(msgget, 0x4321, 0);
	sys(msgsnd, id, &message, 5, IPC_NOWAIT);
	sys(msgsnd, id, BAD_ADDRESS, 5, 0);
	sys(msgrcv, id, &message, 16, -9, MSG_NOERROR);
	sys(msgrcv, id, &message, 16, 0, IPC_NOWAIT | MSG_EXCEPT);
	sys(msgctl, id, IPC_STAT, &queue);
	sys(msgctl, id, IPC_SET, &queue);
	sys(msgctl, id, MSG_STAT, &queue);
	sys(msgctl, 0, IPC_INFO, info);
	sys(msgctl, id, IPC_RMID, NULL);
	sys(msgctl, id, IPC_STAT | 0x100, &queue);
	sys(msgctl, id, 99, &queue);

	id = sys(semget, IPC_PRIVATE, 2, 0600);
	sys(semop, id, operations, 1);
	sys(semtimedop, id, operations, 2, &((struct timespec){ 1, 2 }));
	sys(semctl, id, 1, SETVAL, 5);
	sys(semctl, id, 1, GETVAL);
	sys(semctl, id, 0, SETALL, values);
	sys(semctl, id, 0, GETALL, values);
	sys(semctl, id, 0, GETPID);
	sys(semctl, id, 0, IPC_STAT, &set);
	sys(semctl, id, 0, IPC_SET, &set);
	sys(semctl, 0, 0, SEM_INFO, info);
	sys(semctl, id, 0, IPC_RMID);
	sys(semctl, id, 0, 99);

	id = sys(shmget, IPC_PRIVATE, 4096, IPC_CREAT | SHM_NORESERVE | 0600);
	sys(shmget, 0x4321, 0, SHM_HUGETLB | 21 << 26);
	long address = sys(shmat, id, NULL, SHM_RDONLY | SHM_RND);
	sys(shmctl, id, IPC_STAT, &segment);
	sys(shmctl, id, IPC_SET, &segment);
	sys(shmctl, 0, IPC_INFO, info);
	sys(shmctl, 0, SHM_INFO, info);
	sys(shmctl, id, SHM_LOCK, NULL);
	sys(shmdt, address);
	sys(shmctl, id, IPC_RMID, NULL);
	sys(shmctl, id, 99, NULL);
	end();
}
